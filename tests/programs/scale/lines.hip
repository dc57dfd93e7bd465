// One wave runs the lines of lines.h, which add the numbers from 1 to COUNT to `sum`.
#include "check.h"
__global__ void lines(int *out) {
  int sum = 0;
#include "lines.h"
  *out = sum;
}
void finished(int good) {}
int main() {
  int got, *out;
  OK(hipMalloc(&out, sizeof got));
  lines<<<1, 64>>>(out);
  OK(hipMemcpy(&got, out, sizeof got, hipMemcpyDeviceToHost));
  finished(got == COUNT * (COUNT + 1) / 2);
}
