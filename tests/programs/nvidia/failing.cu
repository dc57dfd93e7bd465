// Kernels that fail, though a debugger makes the driver say that they have not. The first argument
// picks one, and the second what the program does next.
#include <cstdio>
#include <cstring>
#include <spawn.h>
#include <unistd.h>

__global__ void scatter(int *out, long far) {
  long i = blockIdx.x * 256L + threadIdx.x;
  out[i == 1000 ? far : i] = 1;
}

__global__ void add(float *total, long far) {
  atomicAdd(total + (threadIdx.x == 7 ? far : 0), 1.f);
}

__global__ void guard(int *out, int bad) {
  if (threadIdx.x == bad)
    __trap();
  out[threadIdx.x] = 123;
}

__global__ void halt(int *out) {
  __brkpt();
  *out = 123;
}

int main(int, char **argv) {
  int *out;
  cudaMalloc(&out, 4 << 24);
  auto is = [&](int index, const char *name) { return !strcmp(argv[index], name); };
  // The child of this `vfork` ends through `_exit`, since there is no such program.
  pid_t child;
  if (posix_spawn(&child, "/", nullptr, nullptr, argv, nullptr) == 0) return 2;
  if (is(1, "scatter")) scatter<<<1 << 16, 256>>>(out, 1L << 28);
  if (is(1, "add")) add<<<1, 32>>>((float *)out, 1L << 36);
  if (is(1, "guard")) guard<<<1, 32>>>(out, 7);
  if (is(1, "halt")) halt<<<1, 32>>>(out);
  bool has_failed = cudaDeviceSynchronize() != cudaSuccess;
  if (is(2, "_exit")) _exit(has_failed);
  if (is(2, "reset")) cudaDeviceReset();
  while (is(2, "wait") && !has_failed) pause();
  return has_failed;
}
