// Uses of memory that nothing has written, as in bugs.hip. The cases named ok_* are correct.
#include "cases.h"
#ifdef __CUDACC__
#undef __shfl_down
#define __shfl_xor(value, step) __shfl_xor_sync(__activemask(), value, step)
#define __shfl_down(value, step) __shfl_down_sync(__activemask(), value, step)
#define __shfl(value, lane) __shfl_sync(__activemask(), value, lane)
#endif

__global__ void accumulate(int *total) {
  atomicAdd(total, T); // no_memset
}
CASE(no_memset, accumulate<<<1, 64>>>(fresh(1)))
CASE(ok_memset, accumulate<<<1, 64>>>(device(1)))

__global__ void scale(float *out, const float *in) {
  float value = in[T]; // short_copy copied_gap short_kernel
  out[T] = 2 * value + 1; // short_copy copied_gap short_kernel
}
static float host[64];
inline float *filled(int count) {
  float *in = fresh<float>(64);
  OK(hipMemcpy(in, host, count * sizeof(float), hipMemcpyHostToDevice));
  return in;
}
inline float *copy_of(const float *in) {
  float *copy = device<float>(64);
  OK(hipMemcpy(copy, in, sizeof host, hipMemcpyDeviceToDevice));
  return copy;
}
__global__ void produce(float *out) { out[T] = T; }
CASE(short_copy, scale<<<1, 64>>>(fresh<float>(64), filled(16)))
CASE(copied_gap, scale<<<1, 64>>>(fresh<float>(64), copy_of(filled(60))))
CASE(short_kernel, float *in = fresh<float>(64); produce<<<1, 63>>>(in); scale<<<1, 64>>>(fresh<float>(64), in))
CASE(ok_whole_copy, scale<<<1, 64>>>(fresh<float>(64), copy_of(filled(64))))
CASE(ok_written_part, scale<<<1, 16>>>(fresh<float>(64), copy_of(filled(16))))
CASE(ok_produced, float *in = fresh<float>(64); produce<<<1, 64>>>(in); scale<<<1, 64>>>(fresh<float>(64), in))

__global__ void search(int *out, const char *text) {
  char letter = text[T]; // branch
  if (letter == 'q') atomicAdd(out, T); // branch
}
CASE(branch, search<<<1, 64>>>(device(1), fresh<char>(64)))

__global__ void gather(int *out, const int *in, const unsigned *order) {
  unsigned at = order[T]; // address
  out[T] = in[at % 64]; // address
}
CASE(address, gather<<<1, 64>>>(device(64), device(64), fresh<unsigned>(64)))

__global__ void histogram(int *out, bool clears) {
  __shared__ int bins[4];
  if (clears && T < 4) bins[T] = 0;
  __syncthreads();
  atomicAdd(&bins[T % 4], 1); // shared_bins
  __syncthreads();
  out[T] = bins[T % 4];
}
CASE(shared_bins, histogram<<<1, 64>>>(device(64), false))
CASE(ok_shared_bins, histogram<<<1, 64>>>(device(64), true))

__global__ void stencil(int *out, int halo) {
  __shared__ int tile[65];
  tile[T] = T;
  if (T < halo) tile[64] = 0;
  __syncthreads();
  int right = tile[T + 1]; // shared_halo
  out[T] = T - right; // shared_halo
}
CASE(shared_halo, stencil<<<1, 64>>>(device(64), 0))
CASE(ok_shared_halo, stencil<<<1, 64>>>(device(64), 1))

__global__ void table(int *out, int count) {
  volatile int squares[40];
  for (int at = 0; at < count; at++) squares[at] = at * at;
  int square = squares[T]; // local_array
  out[T] = square + 1; // local_array
}
CASE(local_array, table<<<1, 32>>>(device(32), 30))
CASE(ok_local_array, table<<<1, 32>>>(device(32), 32))

__device__ __attribute__((noinline)) void visit(int *out, bool sets) {
  volatile int left_over;
  if (sets) left_over = 5;
  int value = left_over; // dead_frame
  out[T] = 3 * value + 1; // dead_frame
}
__global__ void revisit(int *out, bool sets) { visit(out, true), visit(out, sets); } // dead_frame
CASE(dead_frame, revisit<<<1, 32>>>(device(32), false))
CASE(ok_frame, revisit<<<1, 32>>>(device(32), true))

__global__ void highest(float *out) {
  float best = -3.0f - T;
  for (int step = 16; step; step /= 2) best = fmaxf(best, __shfl_xor(best, step)); // absent_lane
  if (T == 0) *out = best; // absent_lane
}
CASE(absent_lane, highest<<<1, 20>>>(device<float>(1)))
CASE(ok_all_lanes, highest<<<1, 32>>>(device<float>(1)))

__global__ void next_lane(int *out, int count, int users) {
  if (T >= count) return;
  int next = __shfl_down(T * T, 1); // returned_lane
  if (T < users) out[T] = next; // returned_lane
}
CASE(returned_lane, next_lane<<<1, 32>>>(device(32), 10, 10))
CASE(ok_unused_shuffle, next_lane<<<1, 32>>>(device(32), 10, 9))

__global__ void broadcast(int *out, int leader) {
  if (T % 2) {
    int value = __shfl(T, leader); // diverged_lane
    out[T] = value; // diverged_lane
  }
}
CASE(diverged_lane, broadcast<<<1, 32>>>(device(32), 0))
CASE(ok_active_leader, broadcast<<<1, 32>>>(device(32), 1))

// Padding, bit fields and the unused end of a tile are only copied.
struct Padded { char tag; double value; short count; };
struct Bits { unsigned low : 3, high : 5, spare : 24; };
__global__ void make(Padded *out, Bits *bits) {
  Padded own;
  own.tag = 1, own.value = T, own.count = 2;
  out[T] = own;
  bits[T].high = T;
}
__global__ void consume(double *out, const Padded *in, const Bits *bits) {
  __shared__ Padded tile[32];
  tile[T] = in[T];
  __syncthreads();
  Padded other = tile[31 - T];
  out[T] = other.tag ? other.value * other.count + bits[T].high : 0;
}
CASE(ok_padding, Padded *all = fresh<Padded>(32); Bits *bits = fresh<Bits>(32); make<<<1, 32>>>(all, bits);
     consume<<<1, 32>>>(fresh<double>(32), all, bits))

__global__ void reverse(float *out, const float *in) {
  __shared__ float tile[64];
  tile[T] = in[T];
  __syncthreads();
  out[T] = tile[63 - T];
}
CASE(ok_only_copied, reverse<<<1, 64>>>(fresh<float>(64), filled(10)))

__global__ void masked(float *out, const float *in, int count) {
  float value = in[T] * in[T] + 1;
  out[T] = T < count ? value : 0;
}
CASE(ok_thrown_away, masked<<<1, 64>>>(fresh<float>(64), filled(10), 10))

// A flag and a value that is not yet there travel as one word.
union Status { struct { int flag, value; } parts; unsigned long long whole; };
__global__ void publish(int *out, Status *status) {
  Status own, seen;
  own.parts.flag = 0;
  atomicExch(&status->whole, own.whole);
  seen.whole = atomicAdd(&status->whole, 0);
  *out = seen.parts.flag ? seen.parts.value + 1 : 0;
}
CASE(ok_atomic_copies, publish<<<1, 1>>>(fresh(1), fresh<Status>(1)))
