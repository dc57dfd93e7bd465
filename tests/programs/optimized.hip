// Values that an optimizer keeps in registers, in pieces or nowhere, across real and inlined calls.
#include "check.h"
struct Span { int low; short step; double scale; };
__attribute__((noinline)) __device__ int record(int *log, int at, long wide) {
  log[at] = wide >> 33;
  return at + log[64];
}
__device__ inline float weigh(float x, int *log, int at) {
  float squared = x * x;
  log[at + 128] = squared;
  return squared + record(log, at, (long)at << 34);
}
__attribute__((noinline)) __device__ double outer(int *log, int t, double seed) {
  Span span = {t * 3, 2, seed * 2};
  bool odd = t & 1;
  int table[4] = {t, t + 1, t + 2, log[64]};
  float weight = weigh(t + 0.5f, log, t);
  log[t + 192] = odd ? table[log[64] & 3] : weight;
  return span.low + span.scale + weight + seed;
}
__global__ void optimized(int *log, double *out) {
  int t = threadIdx.x;
  long big = ((long)t << 32) + log[64];
  double result = outer(log, t, t * 0.25);
  out[t] = result + big;
}
int main() {
  int *log;
  double *out;
  OK(hipMallocManaged(&log, 256 * sizeof(int)));
  OK(hipMallocManaged(&out, 64 * sizeof(double)));
  log[64] = 9;
  optimized<<<1, 64>>>(log, out);
  OK(hipDeviceSynchronize());
  return verdict(out[0] == 18.25);
}
