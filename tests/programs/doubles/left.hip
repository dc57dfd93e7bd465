// With right.hip: two files whose variables and kernels all have the same names.
#define NUMBER 1
#include "own.h"
template <class T> __device__ T scale = 2;
extern "C" void right(int *out);
int main() {
  int got[2], *out;
  float half = 0.5f;
  OK(hipMalloc(&out, sizeof got));
  OK(hipMemcpyToSymbol(HIP_SYMBOL(scale<float>), &half, sizeof half));
  load(3);
  right(out);
  mirror<<<1, 2>>>(out);
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  printf("left %d\n", got[1]);
}
