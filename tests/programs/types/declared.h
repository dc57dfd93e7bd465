// Each class has a member on the host only, and a constructor that leaves it a declaration elsewhere.
#pragma once
#include <hip/hip_runtime.h>
#ifdef __HIP_DEVICE_COMPILE__
#define HOST_ONLY
#else
#define HOST_ONLY int label = 777;
#endif
namespace grid {
// No device code constructs it.
struct Extent {
  Extent() {}
  __attribute__((noinline)) __device__ int area() const {
    return rows * cols;
  }
  HOST_ONLY
  int rows = 3, cols = 5;
};
// The device code of defining.hip does.
struct Range {
  __host__ __device__ Range(int first);
  __attribute__((noinline)) __device__ int length() const {
    return last - first;
  }
  HOST_ONLY
  int first, last;
};
}
typedef grid::Extent Alias;
struct Holder : grid::Extent { grid::Extent member, array[2]; int own = 4; };
__device__ void make(void *place);
