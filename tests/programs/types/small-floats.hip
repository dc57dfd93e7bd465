#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
typedef __nv_bfloat16 brain;
#else
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>
typedef hip_bfloat16 brain;
#endif
#include <hip/hip_runtime.h>
#include "wrappers.h"

struct Weights { int count; __half scale; c10::Half offsets[2]; c10::Float8_e4m3fn tiny; };
struct Tagged : c10::Half { int tag; };
template <class... T> __device__ __noinline__ void keep(T &...) {}
__device__ __noinline__ float twice(__half h) {
  return 2 * __half2float(h); // in a register, under nvcc
}

__global__ void mix(__half *halves, brain *brains, cutlass::float_e5m2_t *bytes, float *out) {
  __shared__ __half tile[8];
  int t = threadIdx.x;
  tile[t] = halves[t] = __float2half(t - 1.5f);
  brains[t] = brain(t * 0.25f);
  bytes[t].storage = 0x79 + t;
  __half h = __float2half(1.5f + t);
  brain b(-2.25f);
  __half2 pair = __floats2half2_rn(-1, t);
  Weights weights = {2, __float2half(0.5f), {{0x3c00}, {0xc100}}, {0x34}};
  torch::headeronly::BFloat16 wide = {0x4049};
  torch::headeronly::Float8_e5m2fnuz narrow = {0xc2};
  cutlass::half_t subnormal = {1}; cutlass::Array<cutlass::half_t, 4> fragment = {{0x40003c00, 0xc400}};
  cutlass::tfloat32_t padded = {0x3f801000};
  Eigen::half derived; derived.x = 0x4200;
  Tagged tagged; tagged.x = 0x4400; tagged.tag = 9;
  match::Half first = {45};
#ifdef __CUDACC__
  __nv_bfloat16_raw raw = {0x3fc0};
  __nv_fp8x4_e4m3 four(make_float4(1, 2, -3, 0.5f));
  keep(raw, four);
#else
  __hip_bfloat16_raw raw = {0x3fc0};
  __hip_fp8x4_e4m3_fnuz four = {0x38cc4840};
  __hip_fp4x2_e2m1 nibbles = {0xf3};
  _Float16 native = -0.5f;
  typedef _Float16 half4 __attribute__((ext_vector_type(4)));
  half4 vector = {1, -2, 3, 4};
#endif
  __syncthreads();
  out[t] = __half2float(h) + float(b) + __low2float(pair) + __half2float(weights.scale); // stop
  out[t + 8] = twice(h) + tagged.bits() + first.minutes() + __half2float(tile[t]);
  keep(h, b, pair, weights, wide, narrow, subnormal, padded, derived, tagged, first, fragment);
  keep(halves, brains, bytes, out, t);
}

#if !defined(__CUDACC__) && __clang_major__ >= 17
__device__ __attribute__((used)) float widen(__bf16 brain) { return brain; }
#endif
int main() {
  __half *halves; brain *brains; cutlass::float_e5m2_t *bytes; float *out;
  hipMalloc(&halves, 16); hipMalloc(&brains, 16); hipMalloc(&bytes, 8); hipMalloc(&out, 64);
  mix<<<1, 8>>>(halves, brains, bytes, out);
  Weights weights; weights.count = 2; weights.offsets[0].x = 0x3c00; weights.offsets[1].x = 0xc100; weights.tiny.x = 0x34;
  match::Half second = {90};
  int status = hipDeviceSynchronize();
  return status + weights.count + second.x - 92; // on the host
}
