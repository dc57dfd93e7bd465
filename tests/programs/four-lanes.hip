// One wave of four lanes, for short traces of gdb's packets.
#include <hip/hip_runtime.h>
__device__ int twice(int n) {
  return 2 * n;
}
__global__ void four(int *out) {
  int x = threadIdx.x;
  float f = x;
  x += 10;
  out[threadIdx.x] = twice(x);
}
int main() {
  int *out;
  if (hipMalloc(&out, 16)) return 1;
  four<<<1, 4>>>(out);
  return hipDeviceSynchronize();
}
