// One function for each way to pass and return a value; a template, a lambda and odd frames.
#include "check.h"
struct Small { char tag; short count; float part; };
struct Pair { long first, second; };
struct Mixed { int id; double weight; };
struct Big { int items[20]; };
struct Counted { int n; __device__ Counted(int n) : n(n) {} __device__ Counted(const Counted &o) : n(o.n + 1) {} };
__device__ bool get_bool(int t) { return t == 5; }
__device__ signed char get_char(int t) { return -t; }
__device__ long get_long(int t) { return -(1L << 40) - t; }
__device__ float get_float(int t) { return t + 0.5f; }
__device__ double get_double(int t) { return t + 0.25; }
__device__ int *get_pointer(int *p) { return p + 1; }
__device__ Small get_small(int t) { return {'a', short(t), 1.5f}; }
__device__ Pair get_pair(int t) { return {t, -t}; }
__device__ float4 get_vector(int t) { return make_float4(t, 2, 3, 4); }
__device__ Mixed get_mixed(int t) { return {t, 0.5}; }
__device__ Big get_big(int t) {
  Big big;
  for (int k = 0; k < 20; k++) big.items[k] = t + k;
  return big;
}
__device__ int take(Big big, Mixed mixed, Counted counted) {
  return big.items[19] + mixed.id + counted.n;
}
__device__ int descend(int n) {
  if (n == 0)
    return 0;
  return descend(n - 1) + 1;
}
__device__ int aligned(int t) {
  alignas(256) int block[2] = {t, 2 * t};
  return descend(2) + block[1];
}
template <typename F> __device__ int apply(F f, int v) { return f(v); }
__global__ void returns(int *out, Mixed given) {
  int t = threadIdx.x, pair[2] = {t, 7};
  double sum = get_bool(t) + get_char(t) + get_long(t) % 8 + get_float(t) + get_double(t);
  sum += *get_pointer(pair) + get_small(t).count + get_pair(t).second + get_vector(t).x;
  Mixed mixed = get_mixed(t);
  Big big = get_big(t);
  sum += take(big, mixed, Counted(3));
  sum += aligned(t);
  sum += apply([&](int v) {
    return v * pair[1] + t;
  }, 3);
  out[t] = sum + descend(given.id);
}
int main() {
  int *out;
  OK(hipMallocManaged(&out, 64 * sizeof(int)));
  returns<<<1, 32>>>(out, Mixed{100, 2.5});
  OK(hipDeviceSynchronize());
  return verdict(out[0] == 152);
}
