// A kernel that prints, calls a long loop, and has shared memory that its launch sizes.
#include "check.h"
__device__ __noinline__ unsigned grind(unsigned seed) {
  for (int turn = 0; turn < 20000; turn++) seed = seed * 5 + 1;
  return seed;
}
__global__ void mixed(unsigned *out) {
  extern __shared__ unsigned staged[];
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  staged[threadIdx.x] = 3 * id;
  if (id == 70) printf("item %u\n", id);
  unsigned ground = grind(id);
  out[id] = ground + staged[threadIdx.x];
}
int main() {
  unsigned *out, got, wanted = 70;
  OK(cudaMalloc(&out, 128 * sizeof *out));
  mixed<<<2, 64, 64 * sizeof(unsigned)>>>(out);
  OK(cudaMemcpy(&got, out + 70, sizeof got, cudaMemcpyDeviceToHost));
  for (int turn = 0; turn < 20000; turn++) wanted = wanted * 5 + 1;
  return verdict(got == wanted + 210);
}
