// With callee.hip and -fgpu-rdc -O2, the linker inlines a function of one unit into the other.
#include "check.h"

__device__ float weigh(const float *values, int index);

__global__ void kernel(float *values) {
  values[threadIdx.x] = weigh(values, threadIdx.x);
}

int main() {
  float values[64], *device;
  for (int i = 0; i < 64; i++) values[i] = i;
  OK(hipMalloc(&device, sizeof values));
  OK(hipMemcpy(device, values, sizeof values, hipMemcpyHostToDevice));
  kernel<<<1, 64>>>(device);
  OK(hipMemcpy(values, device, sizeof values, hipMemcpyDeviceToHost));
  return verdict(values[5] == 40);
}
