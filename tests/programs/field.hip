// A field of 8 rows of 128 numbers, in which the work-item with `i` = 1000 makes a NaN.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

__device__ float root(float x, int i) {
  float shifted = i == 1000 ? -1 : x;
  return sqrtf(shifted);
}

__global__ void fill(float* field, const float* factor) {
  extern __shared__ float strip[];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float& scale = *factor;
  float value = root(i * scale, i);
  strip[threadIdx.x] = value;
  __syncthreads();
  field[i] = value;
  __syncthreads();
}
__global__ void split(float* field) {
  int t = threadIdx.x;
  float4 quad = make_float4(t, 1, 2, 3);
  if (t % 2)
    field[t] = root(quad.x, t);
}

int main(int argc, char** argv) {
  int blocks = argc > 1 ? atoi(argv[1]) : 4;
  float *field, *scale, quarter = 0.25f;
  if (hipMalloc(&field, blocks * 1024) || hipMalloc(&scale, 4)) return 1;
  if (hipMemcpy(scale, &quarter, 4, hipMemcpyHostToDevice)) return 1;
  fill<<<blocks, 256, 1200>>>(field, scale);
  split<<<1, 8>>>(field);
  if (hipDeviceSynchronize()) return 1;
  printf("finished\n");
}
