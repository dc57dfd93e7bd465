// Uses what only AMD's own HIP has, and then does what its argument names.
#include <hip/hip_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <string>

int registered[2000];

__global__ void add(int *values, int first) { atomicAdd(&values[first + threadIdx.x], 1); }

__global__ void greet() { printf("hello from thread %d\n", (int)threadIdx.x); }

// The kernel is queued first, and must wait for the flag.
static void wait_for_a_value() {
  hipStream_t waiting, writing;
  int *values;
  hipStreamCreate(&waiting), hipStreamCreate(&writing);
  hipHostMalloc(&values, 8);
  // HIP waits for the stream during a program's first launch.
  add<<<1, 1>>>(values, 0), hipDeviceSynchronize();
  values[0] = values[1] = 0;
  hipStreamWaitValue32(waiting, values, 5, hipStreamWaitValueEq);
  add<<<1, 1, 0, waiting>>>(values, 1);
  bool has_waited = hipStreamQuery(waiting) == hipErrorNotReady;
  hipStreamWriteValue32(writing, values, 5, 0);
  hipStreamSynchronize(waiting);
  printf("waited %d, then added %d\n", has_waited, values[1]);
}

int main(int argc, char **argv) {
  std::string what = argc > 1 ? argv[1] : "";
  int *device;
  if (what == "wait") {
    wait_for_a_value();
  } else if (what == "registered" || what == "past-registered") {
    hipHostRegister(registered + 3, 40, 0);
    hipHostGetDevicePointer((void **)&device, registered + 3, 0);
    add<<<1, 10>>>(device, what != "registered");
    hipDeviceSynchronize();
    printf("registered %d %d %d\n", registered[2], registered[3], registered[12]);
  } else if (what == "freed") {
    int *other;
    hipMalloc(&device, 40), hipFree(device), hipMalloc(&other, 40);
    add<<<1, 1>>>(device, 0);
  } else if (what == "print") {
    greet<<<1, 2>>>();
  } else if (what == "fork") {
    hipMalloc(&device, 4);
    add<<<1, 1>>>(device, 0);
    hipDeviceSynchronize();
    int status;
    if (fork() == 0) _exit(7);
    wait(&status);
    add<<<1, 1>>>(device, 0);
    printf("child %d, then status %d\n", WEXITSTATUS(status), hipDeviceSynchronize());
  } else if (what == "share") {
    hipIpcMemHandle_t handle;
    hipMalloc(&device, 4);
    hipIpcGetMemHandle(&handle, device);
  }
  return hipDeviceSynchronize();
}
