// Each round prints, and changes memory.
#include "check.h"
__global__ void count(int *v) {
  int t = threadIdx.x;
  for (int round = 0; round < 3; round++) {
    v[t] += round + t;
    printf("round %d in %d\n", round, t);
  }
}
int main() {
  int *v;
  OK(hipMalloc(&v, 2 * sizeof *v)); OK(hipMemset(v, 0, 2 * sizeof *v));
  count<<<1, 2>>>(v);
  OK(hipDeviceSynchronize());
  return verdict(true);
}
