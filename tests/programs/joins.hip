// Branches and loops that the lanes of one wave take differently.
#include "check.h"
__device__ int classify(int t) {
  if (t < 2)
    return 10;
  if (t < 4 || t == 9)
    return 20;
  return 30;
}
__global__ void joins(int *out) {
  int t = threadIdx.x, sum = 0;
  if (t & 1) {
    sum += 1;
  } else {
    sum += 2;
  }
  sum *= 3;
  for (int k = 0; k < t % 4; k++) {
    if (k == 1)
      continue;
    sum += k;
  }
  sum += classify(t);
  switch (t % 3) {
  case 0:
    sum += 100;
    break;
  case 1:
    sum += 200;
    break;
  default:
    sum += 300;
  }
  while (true) {
    if (sum % 4 == 0)
      break;
    sum++;
  }
  out[t] = sum;
}
int main() {
  int *out;
  OK(hipMallocManaged(&out, 64 * sizeof(int)));
  joins<<<1, 64>>>(out);
  OK(hipDeviceSynchronize());
  return verdict(out[0] == 116 && out[3] == 128);
}
