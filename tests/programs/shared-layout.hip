// Many __shared__ variables: in several kernels, in device functions and at file scope.
#include "check.h"
__shared__ int everywhere[3];
__device__ __noinline__ int tally(int add) {
  __shared__ short counts[5];
  counts[threadIdx.x % 5] = 50 + threadIdx.x % 5;
  __syncthreads();
  return counts[0] + add;
}
__device__ __noinline__ int own(int add) {
  __shared__ long mine;
  mine = 77;
  __syncthreads();
  return mine + add;
}
__global__ void first(int *out) {
  __shared__ char letters[32];
  __shared__ double halves[4];
  __shared__ int zebra, apple;
  int t = threadIdx.x;
  letters[t % 32] = t % 32 == 3 ? 0 : 'a' + t % 32;
  halves[t % 4] = t % 4 + 0.5;
  everywhere[t % 3] = 10 + t % 3;
  if (t == 0) zebra = out[0] + 1, apple = out[0] + 2;
  int sum = tally(0) + own(0);
  out[t + 1] = sum + letters[t % 32] + halves[t % 2] + zebra + apple + everywhere[t % 2];
}
__global__ void second(int *out) {
  extern __shared__ int rest[];
  __shared__ float pad[7];
  int t = threadIdx.x;
  pad[t % 7] = t % 7;
  rest[t] = 100 + t;
  everywhere[t % 3] = 20 + t % 3;
  int sum = tally(0);
  out[t + 1] = sum + pad[t % 2] + rest[63 - t] + everywhere[t % 2];
}
template <typename T, int N> __global__ void third(int *out) {
  __shared__ T b[N], a[N];
  int t = threadIdx.x;
  a[t % N] = 1 + t % N, b[t % N] = 7 + t % N;
  __syncthreads();
  out[t + 1] = a[t % 2] + b[t % 2];
}
int main() {
  int *out;
  OK(hipMallocManaged(&out, 65 * sizeof(int)));
  out[0] = 0;
  first<<<1, 64>>>(out);
  second<<<1, 64, 64 * sizeof(int)>>>(out);
  third<short, 3><<<1, 64>>>(out);
  third<double, 2><<<1, 64>>>(out);
  OK(hipDeviceSynchronize());
  return verdict(out[1] == 8);
}
