#include "declared.h"
// A namesake of the class that the other unit declares.
namespace other { struct Extent { int rows = 555; }; }
__host__ __device__ grid::Range::Range(int first) : first(first), last(first + 6) {}
__device__ void make(void *place) {
  other::Extent namesake;
  *(grid::Range *)place = grid::Range(namesake.rows - 553);
}
