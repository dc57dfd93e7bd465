// See caller.cu.
#include "callee.h"

static __device__ int local(int other) {
  return other + 2;
}

__device__ int far(int *io, int seen, int extra) {
  int sum = pass_on(io, extra);
  sum += local(seen);
  return sum + seen + extra + io[0];
}

__device__ int by_value(Pair pair, Wide wide, const Pair &same) {
  int sum = pair.second + wide.parts[5];
  return sum + same.first;
}

__device__ int one_line(int left, Pair pair) { return left + pair.second; }

__device__ int many(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j, int k,
                    int l, int m, int n, int o, int p, int q, int r, int s, int t, int u, int v) {
  int low = a + b + c + d + e + f + g + h + i + j + k;
  return low + l + m + n + o + p + q + r + s + t + u + v;
}
