// Compares what each lane of a block computes with what the host expects of it.
#pragma once
#include "expect.h"

#if __gfx1030__ || __gfx1031__ || __GFX10__ || __GFX11__
#define RDNA(...) __VA_ARGS__
#define GFX9(...) 0
#else
#define RDNA(...) 0
#define GFX9(...) __VA_ARGS__
#endif

inline hipDeviceProp_t properties() {
  hipDeviceProp_t device;
  OK(hipGetDeviceProperties(&device, 0));
  return device;
}
inline bool is(const char *gpu) { return !std::strncmp(properties().gcnArchName, gpu, std::strlen(gpu)); }
static int lanes;

constexpr int THREADS = 192;
__host__ __device__ int value(int thread) { return thread * thread % 251 + 1; }
template <class F> __global__ void evaluate(i64 *out, F f) {
  int t = threadIdx.x;
  out[t] = f(t, t % warpSize, value(t));
}
template <class F, class G> void compare(int line, const char *text, F device, G host) {
  lanes = properties().warpSize;
  i64 *out = managed<i64>(THREADS);
  evaluate<<<1, THREADS>>>(out, device);
  OK(hipDeviceSynchronize());
  for (int t = 0; t < THREADS; t++)
    if (!expect(out[t] == host(t, t % lanes), line, text))
      return (void)std::printf(" thread %d: %lld, not %lld\n", t, out[t], host(t, t % lanes));
}
// `t` is the thread, `l` its lane and `v` its value.
#define GIVES(DEVICE, ...) \
  compare(__LINE__, #DEVICE, [] __device__(int t, int l, int v) -> i64 { return DEVICE; }, \
          [](int t, int l) -> i64 { return __VA_ARGS__; })
#define DPP(control, rows, banks, zero) __builtin_amdgcn_update_dpp(-1, v, control, rows, banks, zero)

template <class F> i64 sum(int first, int end, F f) {
  i64 total = 0;
  for (int t = first; t < end; t++) total += f(t);
  return total;
}
