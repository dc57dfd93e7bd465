// One kernel is launched from several places, and calls fail. With an argument, the last launch faults.
#include <hip/hip_runtime.h>
#include <cstdio>
namespace grid {
template <class T> __global__ void mark(T *to, T value) { *to = value; }
}
__global__ void other(int *to) { *to = 0; }
void helper(int *to, int value) {
  grid::mark<<<1, 2>>>(to, value);
}
int main(int argc, char **) {
  int *cell, count = 0;
  (void)hipMalloc(&cell, sizeof *cell);
  other<<<1, 2>>>(cell);
  grid::mark<<<1, 1>>>(cell, 1);
  for (int value = 2; value < 5; value++) helper(cell, value);
  helper(argc > 1 ? nullptr : cell, 5);
  int waited = hipDeviceSynchronize();
  count += hipSetDevice(99) != hipSuccess;
  count += hipGetLastError() != hipSuccess;
  other<<<1, 4096>>>(cell);
  count += hipGetLastError() != hipSuccess;
  std::printf("%d failed\n", count);
  return waited;
}
