// Part of left.hip's program, or a library of which NUMBER makes several.
#ifndef NUMBER
#define NUMBER 2
#endif
#include "own.h"
extern "C" void right(int *out) {
  int got[2];
  load(20 * NUMBER);
  mirror<<<1, 2>>>(out);
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  printf("right %d\n", got[1]);
}
