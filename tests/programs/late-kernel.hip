// Built as a code object of its own, for late-loader.hip.
#include <hip/hip_runtime.h>
extern "C" __global__ void late(int *out, int factor) {
  int product = factor * threadIdx.x;
  out[threadIdx.x] = product;
}
