// Launches the kernel of each of COUNT copies of unit.hip.
#include "check.h"
void (*launchers[COUNT])(int *);
int launcher_count;
void finished(int good) {}
int main() {
  int got, *sum;
  OK(hipMalloc(&sum, sizeof got));
  OK(hipMemset(sum, 0, sizeof got));
  for (auto launch : launchers) launch(sum);
  OK(hipMemcpy(&got, sum, sizeof got, hipMemcpyDeviceToHost));
  finished(got == 7 * COUNT);
}
