// The first wave spins until a later one sets a flag.
#include "check.h"
__device__ volatile int flag;
__global__ void handoff(int *out) {
  int turns = 0;
  if (threadIdx.x == 64) flag = 1;
  while (!flag)
    turns++;
  out[threadIdx.x] = turns;
}
int main() {
  int *out;
  OK(hipMalloc(&out, 128 * sizeof *out));
  handoff<<<1, 128>>>(out);
  OK(hipDeviceSynchronize());
  return verdict(true);
}
