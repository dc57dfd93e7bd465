// Half precision, in a kernel with a three-dimensional grid.
#include "check.h"
#if __clang_major__ >= 22 // Debian's header needs these, and this compiler has dropped them.
#define __llvm_amdgcn_rcp_f16(x) (_Float16(1) / (x))
#define __llvm_amdgcn_rcp_2f16(x) __half2_raw{_Float16(1) / __half2_raw(x).data}
#endif
#include <hip/hip_fp16.h>
__global__ void halves(float *out, const float *in) {
  int t = threadIdx.x + 4 * threadIdx.y + 16 * threadIdx.z;
  _Float16 plain = in[t];
  __half wrapped = __float2half(in[t] + 0.25f);
  __half2 pair = __floats2half2_rn(in[t], -1.5f);
  __half2 squares = __hmul2(pair, pair);
  _Float16 sum = plain + plain * plain;
  out[t] = float(sum) + __half2float(wrapped) + __low2float(squares) + __high2float(squares);
}
int main() {
  float *out, *in;
  OK(hipMallocManaged(&out, 64 * sizeof(float)));
  OK(hipMallocManaged(&in, 64 * sizeof(float)));
  for (int k = 0; k < 64; k++) in[k] = 0.5f * k;
  halves<<<dim3(1, 2, 3), dim3(4, 4, 4)>>>(out, in);
  OK(hipDeviceSynchronize());
  return verdict(out[5] == 8.75f + 2.75f + 6.25f + 2.25f);
}
