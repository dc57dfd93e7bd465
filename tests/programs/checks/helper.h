// A header of the user's own.
#pragma once
__device__ __forceinline__ void put(int *cells, int at, int value) {
  cells[at] = value;
}
