// One unit of an optimized library, for scripts/bench/shadow: 40 kernels with shared variables and
// inlined calls.
#include <hip/hip_runtime.h>

template <int N> static __device__ float part(float *out, int i) {
  float sum = 0;
  for (int k = 0; k < 4; k++) {
    float x = out[i + k * N], y = x * x + N;
    sum += y > 3 ? y : -x;
  }
  if constexpr (N % 6 > 0) sum += part<N - 1>(out, i + 1);
  return sum;
}

#define KERNEL(n)                                          \
  extern "C" __global__ void kernel_0000_##n(float *out) { \
    __shared__ float parts[64 + n];                        \
    __shared__ int owners[32];                             \
    int t = threadIdx.x;                                   \
    parts[t] = part<6 * n + n % 5 + 1>(out, t);            \
    owners[t % 32] = t;                                    \
    __syncthreads();                                       \
    out[t] = parts[63 - t] + owners[3];                    \
  }
#define FIVE(n) KERNEL(n##0) KERNEL(n##1) KERNEL(n##2) KERNEL(n##3) KERNEL(n##4)

FIVE(1) FIVE(2) FIVE(3) FIVE(4) FIVE(5) FIVE(6) FIVE(7) FIVE(8)
