// Functions of many kinds, which a test calls from gdb. The kernel calls each with its lane's own
// numbers first, and keeps the results in `got`.
#include <hip/hip_runtime.h>
#include <dlfcn.h>
#include <cstdio>

#define CALLED __host__ __device__ __attribute__((noinline))

struct Pair {
  int count;
  float weight;
};
struct Point {
  double x, y;
};
struct Wide {
  long parts[9];
};
enum Colour { red, green, blue };

struct Table {
  const float* cells;
  int rows, columns;
  CALLED const float& operator[](int i) const { return cells[i]; }
  CALLED float operator()(int row, int column) const { return (*this)[row * columns + column]; }
  CALLED float at(const int& row, const long& column) const { return (*this)(row, column); }
  CALLED int size() const { return rows * columns; }
  CALLED Table row(int r) const { return {cells + r * columns, 1, columns}; }
};

namespace maths {
CALLED int twice(const int& n) { return 2 * n; }
}  // namespace maths

__constant__ int primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
__device__ int offset = 40;

CALLED int integers(int a, int b) {
  return (a * b + (a >> 3) - (b << 2)) ^ (a / (b | 1)) ^ (a % 7 & ~b);
}
CALLED unsigned naturals(unsigned a, unsigned b) {
  return a / (b | 1) + a % (b | 3) + (a >> (b & 31)) + (a < b ? a : b);
}
CALLED long longs(long a, long b) {
  return a * b + a / (b | 1) - a % (b | 5) + (a >> (b & 63)) + (a > b) - (-a << (b & 7));
}
CALLED unsigned long magnitudes(unsigned long a, unsigned long b) {
  return a / (b >> 20 | 1) + (a >> (b & 63)) + (a <= b ? a | b : a ^ b);
}
CALLED short narrow(signed char a, unsigned short b, bool c) { return c ? a * b : (a >> 1) - b; }
CALLED float floats(float a, float b) {
  return a < b ? a / b + sqrtf(fabsf(a)) : fmaxf(a, -b) * floorf(b) - fminf(a, 3.f);
}
CALLED double doubles(double a, double b) {
  return a >= b ? a / b - sqrt(fabs(b)) : fmax(a, -b) * ceil(a) + fmin(b, 0.5);
}
CALLED double series(double x) { return exp(-fabs(x) / 64) + log(fabs(x) + 1) + sin(x); }
CALLED double converted(int a, unsigned long b, float c, double d) {
  return (float)a + (double)b + (int)c + (long)d + (float)d + (unsigned)fabsf(c) + (float)b;
}
CALLED long many(int a, int b, int c, int d, int e, int f, int g, long h, float x) {
  return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + (long)x;
}
CALLED Pair paired(Pair p, int n) { return {p.count + n, p.weight * 2}; }
CALLED Point turned(Point p, double by) { return {-p.y * by, p.x * by}; }
CALLED float4 shifted(float4 v) { return make_float4(v.w, v.x, v.y, v.z); }
CALLED Wide spread(long n) {
  Wide wide;
  for (int i = 0; i < 9; i++) wide.parts[i] = n + i;
  return wide;
}
CALLED long summed(const Wide& wide) {
  long sum = 0;
  for (long part : wide.parts) sum += part;
  return sum;
}
CALLED int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
CALLED int chosen(Colour colour) {
  switch (colour) {
    case red: return 10;
    case green: return 20;
    default: return 30;
  }
}
__device__ __attribute__((noinline)) int bits(unsigned a) {
  return __popc(a) + 100 * __clz(a) + 10000 * __ffs(a) + (__brev(a) >> 8) + __umulhi(a, a);
}
__device__ __attribute__((noinline)) int globals(int i) { return primes[i & 7] + offset; }
__device__ __attribute__((noinline)) int place() {
  return ((blockIdx.x * 10 + gridDim.x) * 100 + blockDim.x) * 100 + threadIdx.x;
}
CALLED int pointed(const int* p, int i) { return p[i]; }

// None of these can be called from gdb.
CALLED void stores(int* p) { *p = 1; }
CALLED int counts(int& n) { return ++n; }
CALLED int spins(int n) {
  for (volatile int i = n; i != 0;) {
  }
  return n;
}
__device__ __attribute__((noinline)) int waits() {
  __syncthreads();
  return 1;
}
__device__ __attribute__((noinline)) int shuffles(int n) {
#ifdef __NVCC__
  return __shfl_xor_sync(~0u, n, 1);
#else
  return __shfl_xor(n, 1);
#endif
}

struct Inputs {
  int i, j;
  long k, l;
  float x, y;
  double u, v;
};

__device__ unsigned long next(unsigned long& state) {
  state = state * 6364136223846793005ul + 1442695040888963407ul;
  return state ^ state >> 29;
}

__global__ void call_all(Table table, int* out) {
  __shared__ int tile[64];
  int t = threadIdx.x, own[3] = {t, t + 1, t + 2};
  unsigned long state = blockIdx.x * 64 + t;
  Inputs in;
  in.i = (int)next(state) >> t % 24, in.j = (int)next(state) >> t % 29;
  in.k = (long)next(state) >> t % 50, in.l = (long)next(state) >> t % 61;
  in.x = in.i / 4096.f, in.y = in.j / 64.f, in.u = in.k / 1e9, in.v = in.j / 3.0;
  Pair pair{in.i / 2, in.x};
  Point point{in.u, in.v};
  float4 quad = make_float4(in.x, in.y, t, -t);
  Colour colour = Colour(t % 3);
  const long column = t % 4;
  const int row = t % 8;
  tile[t] = 3 * t;
  __syncthreads();
  Wide wide = spread(in.i);
  long got[] = {integers(in.i, in.j),
                naturals(in.i, in.j),
                longs(in.k, in.l),
                (long)magnitudes(in.k, in.l),
                narrow(in.i, in.j, t % 2),
                many(1, t, 3, 4, 5, 6, in.i / 16, in.j, in.y),
                paired(pair, t).count,
                wide.parts[8],
                summed(wide),
                fibonacci(t % 9),
                chosen(colour),
                bits(in.i),
                globals(t),
                place(),
                pointed(tile, 63 - t),
                pointed(own, t % 3),
                maths::twice(t),
                table.size(),
                table.row(row).size()};
  double real[] = {floats(in.x, in.y),
                   doubles(in.u, in.v),
                   series(in.v / 1024),
                   converted(in.i, in.k, in.x, in.u),
                   paired(pair, t).weight,
                   turned(point, in.v).x,
                   shifted(quad).y,
                   table[t % 32],
                   table(row, column),
                   table.at(row, column),
                   table.row(row)[1]};
  int n = 0;
  stores(&n), __syncthreads();
  out[blockIdx.x * 64 + t] = counts(n) + spins(0) + waits() + shuffles(t);
  out[blockIdx.x * 64 + t] += got[17] + (real[7] == 0.5 * (t % 32));  // All have been called.
}

int main() {
  float host[32], *cells;
  int results[128], *out;
  for (int i = 0; i < 32; i++) host[i] = 0.5f * i;
  if (hipMalloc(&cells, sizeof host) || hipMalloc(&out, sizeof results)) return 1;
  if (hipMemcpy(cells, host, sizeof host, hipMemcpyHostToDevice)) return 1;
#ifndef __NVCC__
  // The recursion needs more stack than AMD's runtime gives. Old headers lack this call.
  ((int (*)(int, size_t))dlsym(RTLD_DEFAULT, "hipDeviceSetLimit"))(0, 4096);
#endif
  call_all<<<2, 64>>>({cells, 8, 4}, out);
  if (hipMemcpy(results, out, sizeof results, hipMemcpyDeviceToHost)) return 1;
  int right = 0;
  for (int i = 0; i < 128; i++) right += results[i] == 36 + (i % 64 ^ 1);
  printf("%d right\n", right);
}
