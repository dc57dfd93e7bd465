// One function that the host calls first, and then a kernel.
#include "check.h"
__host__ __device__ int cube(int value) {
  return value * value * value;
}
__global__ void cubes(int *out) { out[threadIdx.x] = cube(threadIdx.x); }
int main() {
  int *out, got, wanted = cube(9);
  OK(hipMalloc(&out, 32 * sizeof *out));
  cubes<<<1, 32>>>(out);
  OK(hipMemcpy(&got, out + 9, sizeof got, hipMemcpyDeviceToHost));
  return verdict(got == wanted);
}
