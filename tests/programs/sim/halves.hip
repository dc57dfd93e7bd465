// A layer of a neural network in half precision, with a softmax and bfloat16 results.
#include "check.h"
#include <cmath>
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>

constexpr int ROWS = 6, IN = 48, OUT = 64;
__host__ __device__ float input(int row, int k) { return ((row * 7 + k * 3) % 17 - 8) / 8.f; }
__host__ __device__ float weight(int column, int k) { return ((column * 5 + k * k) % 23 - 11) / 64.f; }

__global__ void prepare(__half *x, __half *w) {
  int k = threadIdx.x, n = blockIdx.x;
  if (n < ROWS) x[n * IN + k] = __float2half(input(n, k));
  w[n * IN + k] = __float2half_rz(weight(n, k));
}

__global__ void layer(const __half2 *x, const __half2 *w, hip_bfloat16 *out) {
  __shared__ __half activations[OUT];
  int row = blockIdx.x, column = threadIdx.x;
  __half2 sums = __float2half2_rn(0);
  for (int k = 0; k < IN / 2; k++) sums = __hfma2(x[row * IN / 2 + k], w[column * IN / 2 + k], sums);
  __half sum = __hadd(__low2half(sums), __high2half(sums));
  activations[column] = __hgt(sum, __int2half_rn(0)) ? hsqrt(sum + __half(1.f)) : __hdiv(hexp2(sum), __half(4.f));
  __syncthreads();
  __half most = activations[0];
  for (int n = 1; n < OUT; n++) most = most < activations[n] ? activations[n] : most;
  __half power = hexp(__hsub(activations[column], most));
  float total = __half2float(power);
  for (int gap = 16; gap; gap /= 2) total += __shfl_xor(total, gap);
  __shared__ float totals[2];
  totals[column / 32] = total;
  __syncthreads();
  total = totals[0] + totals[1];
  __half2 both = __hmul2(__half2half2(power), __floats2half2_rn(1 / total, 0));
  out[row * OUT + column] = hip_bfloat16(__high2float(__lowhigh2highlow(both)));
}

int main() {
  __half *x, *w;
  hip_bfloat16 *out;
  OK(hipMalloc(&x, ROWS * IN * 2)); OK(hipMalloc(&w, OUT * IN * 2)); OK(hipMallocManaged(&out, ROWS * OUT * 2));
  prepare<<<OUT, IN>>>(x, w);
  layer<<<ROWS, OUT>>>((__half2 *)x, (__half2 *)w, out);
  OK(hipDeviceSynchronize());
  bool good = true;
  for (int row = 0; row < ROWS; row++) {
    double powers[OUT], total = 0;
    for (int column = 0; column < OUT; column++) {
      double sum = 0;
      for (int k = 0; k < IN; k++) sum += input(row, k) * weight(column, k);
      total += powers[column] = std::exp(sum > 0 ? std::sqrt(sum + 1) : std::exp2(sum) / 4);
    }
    for (int column = 0; column < OUT; column++)
      good &= std::fabs(float(out[row * OUT + column]) * total / powers[column] - 1) < 0.01;
  }
  return verdict(good);
}
