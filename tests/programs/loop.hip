// Two launches of a loop, in three blocks of two waves.
#include "check.h"
__global__ void triangle(int *out, int turns) {
  int id = blockIdx.x * blockDim.x + threadIdx.x;
  int sum = 0;
  for (int k = 1; k <= turns; k++) {
    sum += k * id;
  }
  out[id] = sum;
}
int main() {
  int got[384], *out;
  OK(hipMalloc(&out, sizeof got));
  triangle<<<3, 128>>>(out, 4);
  triangle<<<3, 128>>>(out, 5);
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  return verdict(got[383] == 15 * 383);
}
