// Correct kernels that look like the bugs in bugs.hip.
#include "cases.h"
#include <cassert>
#include <unistd.h>

__global__ void early_return(int *out, int n) {
  __shared__ int tile[256];
  out += 256 * blockIdx.x;
  if (T >= n) {
    out[T] = -1;
    return;
  }
  tile[T] = T;
  __syncthreads();
  int value = tile[n - 1 - T];
  __syncthreads();
  tile[T] = value;
  __syncthreads();
  out[T] = tile[T / 2];
}
CASE(early_return, for (int n : {1, 64, 100, 256}) early_return<<<2, 256>>>(device(512), n))

#define LEAVE_FROM(n) if (T >= n) return
__global__ void hidden_return(int *out) {
  LEAVE_FROM(40);
  __syncthreads();
  out[T] = 1;
}
__device__ void body(int *out) {
  if (T < 70) return;
  __syncthreads();
  out[T] = 1;
}
__global__ void wrapper(int *out) { body(out); }
CASE(hidden_return, hidden_return<<<1, 128>>>(device(128)); wrapper<<<1, 128>>>(device(128)))

__device__ __attribute__((noinline)) int total(int *tile, int value) {
  tile[T] = value;
  for (int step = blockDim.x / 2; step; step /= 2) {
    __syncthreads();
    if (T < step) tile[T] += tile[T + step];
  }
  __syncthreads();
  int sum = tile[0];
  __syncthreads();
  return sum;
}
__global__ void by_block(int *out, const int *modes) {
  __shared__ int cells[1024];
  out[1024 * blockIdx.x + T] = modes[blockIdx.x] || blockIdx.x % 2 ? total(cells, 1) : total(cells, T) + total(cells, 2);
}
CASE(by_block, by_block<<<2, 1024>>>(device(2048), device(2)))

// Without optimization, Debian's device library has instructions for these that RDNA lacks.
#if defined(__OPTIMIZE__) || __AMDGCN_WAVEFRONT_SIZE == 64
#define IF_IT_BUILDS(...) __VA_ARGS__
#else
#define IF_IT_BUILDS(...)
#endif
__global__ void votes(int *out) {
  IF_IT_BUILDS(out[T] = __syncthreads_count(T % 3) + __syncthreads_and(T < 999) + __syncthreads_or(T == 70));
}
CASE(votes, votes<<<1, 200>>>(device(200)))

// Four waves have a byte each of every word, and two a half.
__global__ void neighbours(int *out) {
  __shared__ char bytes[256];
  __shared__ volatile short halves[256];
  int at = T % 64 * 4 + T / 64;
  bytes[at] = T, halves[at] = T;
  out[T] = bytes[at] + halves[at ^ 4];
  __syncthreads();
  out[T] += bytes[T] + halves[T];
}
CASE(neighbours, neighbours<<<1, 256>>>(device(256)))

__device__ void multiply(int *cell, int by) {
  int old = *cell, assumed;
  do assumed = old, old = atomicCAS(cell, assumed, assumed * by);
  while (old != assumed);
}
__global__ void atomics(double *out) {
  __shared__ int count, product;
  __shared__ float sum, most;
  __shared__ double wide;
  if (T == 0) count = 0, product = 1, sum = most = 0, wide = 0;
  __syncthreads();
  atomicAdd(&count, 1), atomicMax(&count, 3), atomicAdd(&sum, 0.5f), atomicAdd(&wide, 2.0);
  multiply(&product, -1), atomicMax(&most, T + 1.0f);
  __syncthreads();
  out[T] = count + product + sum + most + wide;
}
CASE(atomics, atomics<<<1, 130>>>(device<double>(130)))

// These become plain loads and stores, some only with one compiler or level.
__global__ void signals(int *out) {
  __shared__ int flag;
  if (T == 0) flag = 0;
  __syncthreads();
  atomicExch(&flag, 1);
  out[T] = atomicAdd(&flag, 0) + atomicOr(&flag, 0);
  __atomic_store_n(&flag, 2, __ATOMIC_RELAXED);
  out[T] += __atomic_load_n(&flag, __ATOMIC_RELAXED);
}
CASE(signals, signals<<<1, 128>>>(device(128)))

// At -O2 these loads are widened beyond the ends of their variables.
struct Triple { int x, y, z; };
__attribute__((aligned(16))) __constant__ Triple triple = {1, 2, 3};
__attribute__((aligned(16))) __constant__ char letter = 'a';
__global__ void widened(Triple *out, char last) {
  out[T] = triple;
  out[64].x = letter + last;
}
CASE(widened, widened<<<1, 64>>>(device<Triple>(65), 1))

__constant__ char odd[3] = {1, 2, 3};
__device__ short counts[3];
__global__ void services(int *out, const char *text) {
  static int calls;
  const int primes[] = {2, 3, 5, 7, 11, 13, 17};
  assert(T < 3);
  if (T == 0) printf("%s%s %d\n", "word", text, odd[2]);
  out[T] = primes[(T + out[T] + 4) % 7] + "abc"[T] + odd[T] + counts[T]++ + atomicAdd(&calls, 1);
}
CASE(services, char *text = device<char>(2); OK(hipMemcpy(text, "s", 2, hipMemcpyDefault));
     services<<<1, 3>>>(device(3), text))

// One wave is slow, and reads the same word all the while, which is changed after the barrier.
__global__ void slow(unsigned *out) {
  __shared__ volatile int turns;
  if (T == 0) turns = 150 * WORK;
  __syncthreads();
  unsigned value = 1;
  for (int turn = 0; T == 64 && turn < turns; turn++) value = value * 33 + turn;
  __syncthreads();
  if (T == 0) turns = 0;
  out[T] = value;
}
CASE(slow, slow<<<1, 128>>>(device<unsigned>(128)))

// The first block waits for the second, and clears the flag after its barrier.
__global__ void relay(volatile int *flag, unsigned *out) {
  unsigned value = T;
  for (int turn = 0; blockIdx.x == 1 && T == 0 && turn < 400 * WORK; turn++) value = value * 33 ^ value >> 7;
  if (blockIdx.x == 1 && T == 0) *out = value, *flag = 1;
  if (blockIdx.x == 0 && T == 0) while (!*flag) {}
  __syncthreads();
  if (blockIdx.x == 0 && T == 64) *flag = 2;
}
CASE(relay, relay<<<2, 128>>>(device(1), device<unsigned>(1)))

// The host answers only when the wave has spun for long.
__global__ void patient(volatile int *flags) {
  for (long start = clock64(); T == 0 && clock64() - start < 300000;) {}
  __syncthreads();
  if (T == 0) flags[0] = 1;
  if (T == 0) while (!flags[1]) {}
  __syncthreads();
}
CASE(patient, volatile int *flags = pinned(2); patient<<<1, 128>>>(flags);
     while (!flags[0]) usleep(1000);
     usleep(100000), flags[1] = 1)
