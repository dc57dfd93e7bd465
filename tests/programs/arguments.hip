// Kernels that leave their arguments alone, or change them in ways that optimized code hides.
// The comment before each names the arguments that it never changes, for tests/shadows/arguments.rs.
#include "check.h"

struct Pair { int low, high; };
struct Table {
  int *cells;
  short rows[2][3];
  Pair pair;
  __device__ int &operator[](int at) const { return cells[at]; }
  __device__ void widen() { pair.high += 2; }
};
struct Big { int words[500]; };
struct Nothing {};
using Alias = int &;
using Real = double;
__device__ void halve(int &number) { number /= 2; }
__device__ void store(int value, int &place) { place = value; }
__device__ int sum(const Pair &pair) { return pair.low + pair.high; }
__device__ int same(int number) { return number; }
__device__ __attribute__((noinline)) int twice(int number) { return 2 * number; }


#define INDEX(row, width) ((row) * (width))
#define SHRINK count -= 1
#define EACH(at, end) for (int at = threadIdx.x; at < (end); at += 64)

// keeps out count tiny scale nothing flag unused
__global__ void scalars(int *out, int count, char tiny, double scale, Nothing nothing, bool flag,
                        long unused) {
  int own = threadIdx.x;
  EACH(at, count) out[at] = INDEX(own, count) + (int)(Real(scale)) + (own & tiny);
  __syncthreads();
  if (flag) *out = twice(same(count));
  store(count, out[own < count ? count : own]);
}

// keeps table big pair vector
__global__ void objects(Table table, Big big, Pair pair, float4 vector) {
  Pair copy = pair;
  table[0] = sum(table.pair) + table.rows[1][threadIdx.x % 3] + copy.low;
  __syncthreads();
  table.cells[1] = big.words[threadIdx.x] + vector.y;
}

// keeps work count
template <class Work> __global__ void each(Work work, const int count) {
  if (threadIdx.x < count) work(threadIdx.x);
}

// keeps step
__global__ void changes(int *out, int count, Pair pair, int step) {
  out[threadIdx.x] = count + pair.low;
  __syncthreads();
  count -= 1;
  out += step;
  pair.low = 9;
  __syncthreads();
  out[threadIdx.x] = count + pair.low;
}

// keeps out
__global__ void hides(int *out, int passed, int pointed, int bound, int aliased, int count,
                      int captured, int chosen, int unread, int second, int cast, Table table) {
  halve(passed);
  int *pointer = &pointed;
  int &reference = bound;
  Alias alias = aliased;
  ++*pointer, reference++, alias++;
  SHRINK;
  [&] { captured = 1; }();
  (threadIdx.x > 1 ? chosen : out[0]) = 3;
  unread = out[1];
  store(4, second);
  static_cast<int &>(cast) = 5;
  table.widen();
  out[2] = passed + pointed + bound + aliased + count + captured + chosen + second + cast;
}

// keeps
__global__ void loops(int *out, int count) {
  do {
    *out++ = count;
    __syncthreads();
  } while (--count > 0);
}

int main() {
  int *out, got[2];
  OK(hipMalloc(&out, 1024));
  scalars<<<1, 64>>>(out, 70, 5, 2.5, {}, true, -8);
  Big big;
  for (int i = 0; i < 500; i++) big.words[i] = 3 * i;
  Table table = {out, {{1, 2, 3}, {4, 5, 6}}, {7, 8}};
  objects<<<1, 1>>>(table, big, {10, 11}, {1.5, 2.5, 3.5, 4.5});
  int base = 40;
  each<<<1, 64>>>([=] __device__(int at) {
    out[at] = base + at;
  }, 33);
  changes<<<1, 64>>>(out, 20, {30, 31}, 1);
  hides<<<1, 1>>>(out, 8, 1, 2, 3, 4, 5, 6, 7, 8, 9, table);
  loops<<<1, 1>>>(out, 2);
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  return verdict(got[0] == 2 && got[1] == 1);
}
