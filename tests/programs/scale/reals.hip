// Runs as many work-items as its argument says. In the last, `left` is zero and `ratio` a NaN.
#include "check.h"
__global__ void reals(float *out, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, left = count - 1 - i;
  float ratio = left / float(left);
  out[blockIdx.x] = ratio;
}
void finished(int good) {}
int main(int, char **argv) {
  int count = std::atoi(argv[1]);
  float *out, first;
  OK(hipMalloc(&out, count / 256 * sizeof *out));
  reals<<<count / 256, 256>>>(out, count);
  OK(hipMemcpy(&first, out, sizeof first, hipMemcpyDeviceToHost));
  finished(first == 1);
}
