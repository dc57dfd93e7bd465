// Barriers of a block, of some of its warps and of a grid. The argument picks the kernel.
#include <cooperative_groups.h>
#include <cstdio>
#include <cstring>

// A tiled product in blocks of 32 warps.
__global__ void product(float *out, const float *x, const float *y, int n) {
  int row = threadIdx.y, column = threadIdx.x;
  int left = 32, stride = 32 * n, last = n * 32 * blockIdx.y + n;
  float sum = 0;
  for (int p = n * 32 * blockIdx.y, q = 32 * blockIdx.x; p < last; p += left, q += stride) {
    __shared__ float xs[32][32], ys[32][32];
    xs[row][column] = x[p + n * row + column];
    ys[row][column] = y[q + n * row + column];
    __syncthreads();
    for (int k = 0; k < 32; k++) sum += xs[row][k] * ys[k][column];
    __syncthreads();
  }
  out[(32 * blockIdx.y + row) * n + 32 * blockIdx.x + column] = sum;
}

// The last warp comes when the others have long been waiting.
__global__ void straggler(int *out) {
  __shared__ int gift;
  int own = 3 * threadIdx.x;
  if (threadIdx.x >= 224) {
    asm volatile("nanosleep.u32 500000;");
    gift = 41;
  }
  __syncthreads();
  own += gift;
  out[threadIdx.x] = own;
  out[256 + threadIdx.x] = own;
}

// Each pair of warps has a barrier of its own.
__global__ void pairs(int *out) {
  __shared__ int gifts[128];
  int id = threadIdx.x;
  gifts[id] = 5 * id;
  asm volatile("bar.sync %0, 64;" ::"r"(1 + id / 64) : "memory");
  int got = gifts[id ^ 32];
  out[id] = got;
  out[128 + id] = got + id;
}

__global__ void meet(int *out) {
  auto grid = cooperative_groups::this_grid();
  out[blockIdx.x] = 10 + blockIdx.x;
  grid.sync();
  int other = out[1 - blockIdx.x];
  out[2 + blockIdx.x] = other;
}

int main(int, char **argv) {
  float *m;
  cudaMalloc(&m, 3 * 64 * 64 * sizeof *m);
  cudaMemset(m, 0, 3 * 64 * 64 * sizeof *m);
  void *arguments[] = {&m};
  auto is = [&](const char *name) { return !strcmp(argv[1], name); };
  if (is("product")) product<<<dim3(2, 2), dim3(32, 32)>>>(m, m + 4096, m + 8192, 64);
  if (is("straggler")) straggler<<<1, 256>>>((int *)m);
  if (is("pairs")) pairs<<<1, 128>>>((int *)m);
  if (is("meet")) cudaLaunchCooperativeKernel((void *)meet, 2, 64, arguments);
  return cudaDeviceSynchronize() != cudaSuccess;
}
