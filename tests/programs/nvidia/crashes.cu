// crashes KIND: one thread of one block fails in the way that is named, and the host prints the error.
#include <cassert>
#include <cstdio>
#include <cstring>
__constant__ int scale = 3;
__device__ int total = 77;

__device__ __noinline__ void store(int *out, long index, int value) {
  out[index] = value;
  __threadfence();
}
__device__ bool is_guilty() { return blockIdx.x == 1 && threadIdx.x == 37; }
__global__ void address(int *out, long far) {
  __shared__ int tile[64];
  int pair[2] = {(int)threadIdx.x, scale};
  tile[threadIdx.x] = 1000 + threadIdx.x;
  __syncthreads();
  if (is_guilty()) store(out, far, tile[5] + pair[1]);
  total += pair[far & 1] < 0;
}
__global__ void misaligned(char *bytes) {
  if (is_guilty()) *(volatile int *)(bytes + 1) = 1;
  __threadfence();
}
__global__ void shared(int far) {
  __shared__ volatile int tile[64];
  if (is_guilty()) tile[far] = 1;
  __threadfence();
}
__global__ void assertion(int limit) {
  assert(!is_guilty() || threadIdx.x < limit);
}
__global__ void trap() {
  if (is_guilty()) __trap();
}

int main(int, char **argv) {
  int *out, first[] = {11, 22, 33};
  cudaMalloc(&out, 4096);
  cudaMemcpy(out, first, sizeof first, cudaMemcpyHostToDevice);
  auto is = [&](const char *name) { return !strcmp(argv[1], name); };
  if (is("address")) address<<<2, 64>>>(out, 1L << 36);
  if (is("misaligned")) misaligned<<<2, 64>>>((char *)out);
  if (is("shared")) shared<<<2, 64>>>(1 << 20);
  if (is("assertion")) assertion<<<2, 64>>>(32);
  if (is("trap")) trap<<<2, 64>>>();
  cudaError_t error = cudaDeviceSynchronize();
  printf("%s, then %s\n", cudaGetErrorName(error), cudaGetErrorName(cudaMemset(out, 0, 4)));
  return error != cudaSuccess;
}
