// A kernel that loops until a debugger sets `flags->released`.
#include "check.h"
struct Flags { int started, released; };
__global__ void endless(volatile Flags *flags) {
  unsigned turns = 0;
  flags->started = 1;
  while (!flags->released) turns++;
}
int main() {
  Flags *flags;
  OK(hipHostMalloc(&flags, sizeof *flags));
  *flags = {};
  endless<<<1, 64>>>(flags);
  while (!static_cast<volatile Flags *>(flags)->started) {}
  std::puts("spinning");
  std::fflush(stdout);
  OK(hipDeviceSynchronize());
  return verdict(true);
}
