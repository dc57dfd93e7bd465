// A kernel with an odd name in an odd file. Given an argument, it writes beyond its array.
#include "check.h"
#include "odd.h"
extern "C" __global__ void kernel(int *out, int extra) __asm__("k" ODD);
#line 6 "s<&\"$#*}' \033[J\n\377.hip"
extern "C" __global__ void kernel(int *out, int extra) {
  out[threadIdx.x + extra] = 3 * threadIdx.x;
}
int main(int argc, char **) {
  int got[64], *out;
  OK(hipMalloc(&out, sizeof got));
  kernel<<<1, 64>>>(out, argc - 1);
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  return verdict(got[63] == 189);
}
