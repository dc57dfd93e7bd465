// Each kind of store and atomic operation. It is only disassembled, never run.
#include <cuda_fp16.h>
template <class T> __device__ T *hidden(T *pointer) { T *volatile copy = pointer; return copy; }

template <bool generic> __global__ void stores(char *bytes, int *out, __half2 pair) {
  int t = threadIdx.x;
  char *base = generic ? hidden(bytes) : bytes;
  int *words = (int *)base;
  unsigned long long *longs = (unsigned long long *)base;
  base[t] = 1, ((short *)base)[(unsigned)t] = 3, words[3] = t, words[t + 5] = 1, longs[t - 7] = 2;
  ((int4 *)base)[t + 20] = make_int4(t, t, t, t);
  atomicAdd(words + t + 100, 1), atomicAdd(longs + t - 100, 1), atomicMax((long long *)base + t + 3, 5);
  atomicAdd((float *)base + t + 1, 1), atomicAdd((double *)base + t + 1, 1);
  atomicAdd((__half2 *)base + t, pair);
  out[0] = atomicAdd(words + t - 200, 1), out[1] = atomicCAS(words + t + 300, 1, 2);
  out[2] = atomicCAS(longs + t - 300, 1, 2), out[3] = atomicExch(longs + t + 9, 5);
  out[4] = atomicAdd((float *)base + t + 9, 1), out[5] = atomicAdd((double *)base + t - 9, 1);
#if __CUDA_ARCH__ >= 900
  if (!generic) atomicAdd((float4 *)base + t + 9, {1, 2, 3, 4}), atomicAdd((float2 *)base + t + 19, {1, 2});
#endif
#if __CUDA_ARCH__ >= 1000
  asm volatile("st.global.v4.u64 [%0+-64], {%1, %1, %1, %1};" ::"l"(bytes + t), "l"((long long)t));
#endif
}
template __global__ void stores<false>(char *, int *, __half2);
template __global__ void stores<true>(char *, int *, __half2);
