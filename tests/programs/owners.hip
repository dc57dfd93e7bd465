// Each work-item and block has its own values at the same addresses. An argument adds a launch.
#include "check.h"
struct Parcel { long padding[9]; int *pointer; };
__device__ int total;
__global__ void owners(int *out, int base) {
  __shared__ int common;
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int x = base + 10 * i, spare = -i;
  Parcel parcel; parcel.pointer = &x;
  if (threadIdx.x == 0) common = base + 100 + blockIdx.x;
  __syncthreads();
  float f = i;
  x += 1;
  x += 2;
  int seen = common;
  __syncthreads();
  if (threadIdx.x == 70) common += 1000;
  out[i] = *parcel.pointer + seen;
  atomicAdd(&total, 1);
}
int main(int argc, char **) {
  unsigned long key = 0;
  int *out, *kept = nullptr, got[256];
  OK(hipMalloc(&out, sizeof got));
  owners<<<2, 128>>>(out, 0);
  if (argc > 1) owners<<<2, 128>>>(out, 50000);
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  std::printf("out[70] is %d, key is %#lx\n", got[70], key);
}
