#include "declared.h"
// The linker crashes on this program at -O0.
#define UNOPTIMIZED __attribute__((optnone))
UNOPTIMIZED __device__ int sum(Holder &holder) {
  return holder.own;
}
UNOPTIMIZED __global__ void measure(int *out, grid::Extent extent, Holder *holder) {
  const Alias &alias = extent;
  grid::Extent *pointer = &extent;
  grid::Range *range = (grid::Range *)(out + 2);
  make(range);
  *out = alias.area() + pointer->rows + range->length() + sum(*holder);
}
int main() {
  int *out;
  Holder *holder, local;
  grid::Extent extent;
  grid::Range range(1);
  (void)hipMalloc(&out, 64);
  (void)hipMalloc(&holder, sizeof local);
  measure<<<1, 1>>>(out, extent, holder);
  return hipDeviceSynchronize();
}
