// Loads, stores and atomics in every address space; stacks, calls and the device's heap.
#include "expect.h"
#include <algorithm>
#include <numeric>
#define BOTH __host__ __device__
constexpr int THREADS = 200;

// Runs `f(thread, global words, shared words)` in one block, and on the host one thread at a time.
template <class T, class F> __global__ void apply(T *cells, F f) {
  __shared__ T tile[16];
  if (threadIdx.x < 16) tile[threadIdx.x] = cells[threadIdx.x];
  __syncthreads();
  f(cells, int(threadIdx.x)), f(tile, int(threadIdx.x));
  f(threadIdx.x % 2 ? cells + 8 : tile + 8, int(threadIdx.x));
  __syncthreads();
  if (threadIdx.x < 16) cells[16 + threadIdx.x] = tile[threadIdx.x];
}
template <class T, class F, class G> void atomics(int line, const char *text, F device, G host) {
  T *cells = managed<T>(32), wanted[32];
  std::fill_n(cells, 32, 77), std::fill_n(wanted, 32, 77);
  apply<<<1, THREADS>>>(cells, device);
  OK(hipDeviceSynchronize());
  for (int t = 0; t < THREADS; t++) host(wanted, t), host(wanted + 16, t), host(wanted + (t % 2 ? 8 : 24), t);
  expect(std::equal(cells, cells + 32, wanted), line, text);
}
// Once with an address for all lanes, which compilers reduce within the wave, and once without.
#define ATOMIC(T, DEVICE, HOST) \
  atomics<T>(__LINE__, #T " " #DEVICE, \
    [] __device__(T *cells, int t) { T v = t * 37 % 101 - 20, *p = cells; DEVICE; p += 1 + t % 7; DEVICE; }, \
    [](T *cells, int t) { T v = t * 37 % 101 - 20; for (int at : {0, 1 + t % 7}) { T &x = cells[at]; x = HOST; } })
#define FETCH(name) __atomic_fetch_##name(p, v, __ATOMIC_RELAXED)
template <class T> void integer_atomics() {
  ATOMIC(T, FETCH(add), x + v); ATOMIC(T, FETCH(sub), x - v); ATOMIC(T, FETCH(xor), x ^ v);
  ATOMIC(T, FETCH(min), std::min(x, v)); ATOMIC(T, FETCH(max), std::max(x, v));
}

template <class F> __global__ void evaluate(u64 *out, F f) { out[threadIdx.x] = f(int(threadIdx.x)); }
template <class F, class G> void compare(int line, const char *text, F device, G host) {
  u64 *out = managed<u64>(THREADS);
  evaluate<<<1, THREADS>>>(out, device);
  OK(hipDeviceSynchronize());
  for (int t = 0; t < THREADS; t++)
    if (!expect(out[t] == host(t), line, text)) return (void)std::printf(" thread %d\n", t);
}
#define LIKE(DEVICE, HOST) \
  compare(__LINE__, #DEVICE, [] __device__(int t) -> u64 { return DEVICE; }, [](int t) -> u64 { return HOST; })
#define SAME(...) LIKE((__VA_ARGS__), (__VA_ARGS__))

#pragma pack(push, 1)
struct Packed { i8 a; i16 b; u32 c; u8 d; double e; u16 f; vec<i32, 4> g; u32 h : 5, i : 19; };
#pragma pack(pop)
BOTH Packed pack(int t) { return {i8(-t), i16(-99 * t), 7u * t, u8(t), t / 4.0, u16(300 * t), {t, 1, 2, -t}, t % 32u, 999u * t}; }
BOTH u64 digest(const Packed &p) { return p.a + 3ll * p.b + 5ll * p.c + p.d + i64(8 * p.e) + p.f + p.g.x - 2 * p.g.w + p.h + p.i; }
__device__ Packed global_records[THREADS];
extern __shared__ char dynamic_bytes[];
template <class T> __device__ T passed_on(T *records, int t, T mine) {
  records[t] = mine;
  __syncthreads();
  return records[(t + 70) % THREADS];
}
template <class T> __device__ T through_shared(int t, T mine) {
  __shared__ __attribute__((aligned(16))) char bytes[THREADS * sizeof(T)];
  return passed_on(reinterpret_cast<T *>(bytes), t, mine);
}
template <class T, int N> BOTH u64 indexed(int t) {
  T cells[N];
  for (int n = 0; n < N; n++) cells[n] = T(n * t - 50);
  for (int n = 0; n < 9; n++) cells[(t * n + 1) % N] += cells[(n * n) % N];
  return i64(cells[t % N]) + i64(cells[(3 * t + 1) % N]);
}
BOTH u64 aligned_local(int t) {
  alignas(256) volatile int cells[3] = {t, 1, 2};
  return cells[t % 3] + u64(cells) % 256;
}

BOTH int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
struct Large { double values[20]; };
BOTH __attribute__((noinline)) Large scaled(Large large, int by, char more, double last) {
  for (double &value : large.values) value = value * by + more + last;
  return large;
}
struct Shape { BOTH virtual int area() const = 0; BOTH virtual ~Shape() {} };
struct Square : Shape { int side; BOTH Square(int side) : side(side) {} BOTH int area() const override { return side * side; } };
struct Line : Shape { BOTH int area() const override { return -1; } };
BOTH int on_heap(int t) {
  Shape *shape = t % 3 ? (Shape *)new Square(t) : new Line;
  int area = shape->area();
  delete shape;
  return area;
}
BOTH int (*pick(int t))(int) { return t % 4 ? fibonacci : on_heap; }
BOTH int tangled(int t) {
  int total = 0;
  for (int n = 0; n < t; n++) {
    switch ((n ^ t) % 7) {
    case 0: continue;
    case 1: total += n;
    case 2: total ^= 5; break;
    case 5: if (total > 300) goto done;
    default: total += "wavestub"[n % 8];
    }
    while (total % 4 == 1) total /= 2;
  }
done:
  return total;
}

__constant__ short table[5] = {-1, 2, -3, 4, -5};
__device__ const short *into_table = table + 2;
__global__ void ticket(u32 *counter, u32 *drawn) { drawn[atomicAdd(counter, 1)] += 1; }
__global__ void locked(int *lock, volatile int *total) {
  if (threadIdx.x % 64) return;
  while (atomicCAS(lock, 0, 1)) {}
  *total = *total + 1;
  __threadfence();
  atomicExch(lock, 0);
}
__global__ void dynamic(i64 *out) {
  __shared__ char fixed[3];
  if (threadIdx.x < 3) fixed[threadIdx.x] = 1;
  out[threadIdx.x] = passed_on((i64 *)dynamic_bytes, threadIdx.x, i64(threadIdx.x)) + fixed[1];
}

int main() {
  integer_atomics<i32>(), integer_atomics<u64>(), integer_atomics<i16>();
  ATOMIC(u32, atomicAnd(p, v | 69), x & (v | 69)); ATOMIC(u32, atomicOr(p, v & 0xf0f), x | (v & 0xf0f));
  ATOMIC(u32, __builtin_amdgcn_atomic_inc32(p, 90, __ATOMIC_RELAXED, "agent"), x >= 90 ? 0 : x + 1);
  ATOMIC(u32, __builtin_amdgcn_atomic_dec32(p, 90, __ATOMIC_RELAXED, "agent"), x ? x - 1 : 90);
  ATOMIC(u64, atomicExch(p, 5ull << 40), 5ull << 40); ATOMIC(u64, atomicCAS(p, 77, 1ull << 50), 1ull << 50);
  ATOMIC(float, atomicAdd(p, v), x + v); ATOMIC(double, atomicAdd(p, v), x + v);
  LIKE(digest(passed_on(global_records, t, pack(t))), digest(pack((t + 70) % THREADS)));
  LIKE(digest(through_shared(t, pack(t))), digest(pack((t + 70) % THREADS)));
  LIKE(through_shared(t, make_int4(1, 2, t, 4)).z, (t + 70) % THREADS);
  LIKE(through_shared(t, i8(-t)), i8(-((t + 70) % THREADS)));
  LIKE(into_table[t % 3] * table[t % 2], (t % 3 == 1 ? 4 : -3 - t % 3) * (t % 2 ? 2 : -1));
  SAME(indexed<i8, 37>(t) + indexed<u16, 9>(t)); SAME(indexed<int, 8>(t) + indexed<float, 16>(t));
  SAME(indexed<double, 700>(t)); SAME(aligned_local(t));
  SAME(fibonacci(t % 11)); SAME(i64(scaled(scaled({{1, 2, 3.0 * t}}, t, 1, 2), 2, 3, 4).values[t % 20]));
  SAME(on_heap(t)); SAME(pick(t)(t % 9)); SAME(tangled(t));

  u32 *words = managed<u32>(1001);
  ticket<<<10, 100>>>(words + 1000, words);
  int *lock = managed<int>(2);
  locked<<<20, 256>>>(lock, lock + 1);
  i64 *out = managed<i64>(THREADS);
  dynamic<<<1, THREADS, THREADS * sizeof *out>>>(out);
  OK(hipDeviceSynchronize());
  EXPECT(std::count(words, words + 1000, 1) == 1000);
  EXPECT(lock[1] == 80);
  EXPECT(out[0] == 71 && out[199] == 70);
  OK(hipDeviceReset());
  SAME(on_heap(t));
  return verdict(!failures);
}
