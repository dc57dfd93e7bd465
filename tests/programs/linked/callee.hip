// See caller.hip.
#include <hip/hip_runtime.h>

typedef float Weight;

__device__ float weigh(const float *values, int index) {
  Weight plain = values[index];
  Weight heavy = plain * (plain + 3);
  return heavy;
}
