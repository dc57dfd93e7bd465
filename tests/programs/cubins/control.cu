// Every kind of control flow that nvcc can be made to emit. It is only disassembled, never run.
#include <cassert>
#include <cstdio>

__device__ __noinline__ int plain(int x) { return x * 3 + 1; }
__device__ __noinline__ int recursive(int x) { return x > 1 ? x * recursive(x - 1) : 1; }
__device__ int (*table[2])(int) = {plain, recursive};

extern "C" __global__ void control(int *p, int n) {
  int i = threadIdx.x;
  if (i > n) return;
  switch (p[i]) {
    case 0: p[1] = __sinf(i); break;
    case 1: p[2] = plain(i); break;
    case 2: ((int4 *)p)[7] = ((int4 *)p)[i]; break;
    case 3: ((long long *)p)[i] += (long long)n * i; break;
    case 4: __nanosleep(100); break;
    case 5: printf("%d", i / n); break;
  }
  for (int k = 0; k < n; k++) {
    if (p[k] == i) break;
    p[k] += table[k & 1](k);
    __syncwarp(p[3]);
  }
  __syncthreads();
  p[i] = __shfl_sync(p[5], p[i], 3) + __syncthreads_count(i);
  assert(p[0]);
  if (p[4]) __trap();
  asm volatile("{ cases: .branchtargets A, B; brx.idx %0, cases;"
               "A: st.u32 [%1], 1; B: st.u32 [%1+4], 2; }" ::"r"(p[8]), "l"(p));
  asm volatile("bar.arrive 1, 64;");
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;");
#endif
  while (atomicCAS(p, 0, 1)) {}
  p[2] = (double)p[1] / p[3];
}
