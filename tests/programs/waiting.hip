// One block waits for another, in a loop that calls a function.
#include <hip/hip_runtime.h>

__device__ __noinline__ int peek(int *flag) { return atomicAdd(flag, 0); }

__global__ void relay(int *flag, int *out) {
  if (blockIdx.x == 0) {
    atomicExch(flag + 1, 1);
    while (peek(flag) == 0) {}
    *out = *flag;
  } else {
    while (peek(flag + 1) == 0) {}
    atomicExch(flag, 42);
  }
}

int main() {
  int *memory;
  (void)hipMalloc(&memory, 3 * sizeof(int));
  (void)hipMemset(memory, 0, 3 * sizeof(int));
  relay<<<2, 1>>>(memory, memory + 2);
  return hipDeviceSynchronize() != hipSuccess;
}
