// Pointers of 32 bits, as OpenCL has them and as an optimizer makes them; constants of each scope.
#include "check.h"
#ifdef __HIP_DEVICE_COMPILE__
#define SHARED __attribute__((address_space(3)))
#define PRIVATE __attribute__((address_space(5)))
#else
#define SHARED
#define PRIVATE
#endif
#define CALLED __device__ __attribute__((noinline))
struct Cursor { SHARED int *at; int step; };
namespace limits { __constant__ int most[2] = {500, 600}; }
__constant__ int most[2] = {70, 80};
CALLED int gather(SHARED int *from, PRIVATE int *const into, int *log) {
  static const short weights[4] = {3, 1, 4, 1};
  *into += *from * weights[*from % 4];
  *log = *into;
  return *into;
}
__global__ void narrow(int *out) {
  __shared__ int row[64];
  int id = threadIdx.x, sums[2] = {id, 1000 + id};
  row[id] = 10 * id;
  __syncthreads();
  SHARED int *none = (SHARED int *)(id < 0 ? row : nullptr);
  Cursor cursor = {(SHARED int *)&row[63 - id], 7};
  int total = gather(cursor.at, (PRIVATE int *)&sums[id & 1], out + id);
  out[id] = total + limits::most[id & 1] + most[id & 1];
}
int main() {
  int *out;
  OK(hipMallocManaged(&out, 64 * sizeof(int)));
  narrow<<<1, 64>>>(out);
  OK(hipDeviceSynchronize());
  return verdict(out[5] == 1005 + 580 * 3 + 680);
}
