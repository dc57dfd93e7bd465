// Races on global memory, among lanes and among streams, and waits that cannot end, as in bugs.hip.
// The cases named ok_* are correct.
#include "cases.h"

__global__ void plain_sum(int *total) {
  if (T == 0) *total += 1; // blocks_add
}
CASE(blocks_add, plain_sum<<<4, 1>>>(device(1)))

__global__ void last_wins(int *out) {
  out[T] = blockIdx.x; // blocks_store
}
CASE(blocks_store, last_wins<<<2, 32>>>(device(32)))

__global__ void raise_flag(int *flag) {
  *flag = 1;
  if (*flag != 1) __builtin_trap();
}
CASE(ok_same_value, raise_flag<<<3, 128>>>(device(1)))

__global__ void mirror(int *out, int *cells, bool waits) {
  cells[T] = T + 1; // waves_exchange
  if (waits) __syncthreads();
  int other = cells[127 - T]; // waves_exchange
  out[T] = other;
}
CASE(waves_exchange, mirror<<<1, 128>>>(device(128), device(128), false))
CASE(ok_waves_exchange, mirror<<<1, 128>>>(device(128), device(128), true))

__global__ void smooth(char *to, const char *from) {
  int at = blockIdx.x * 30 + T;
  char next = from[at + 1]; // in_place
  to[at] = next + 1; // in_place
}
CASE(in_place, char *cells = device<char>(61); smooth<<<2, 30>>>(cells, cells))
CASE(ok_out_of_place, char *one = device<char>(61); char *other = device<char>(61);
     smooth<<<2, 30>>>(one, other); smooth<<<2, 30>>>(other, one))

__global__ void normalise(int *out, int *total) {
  atomicAdd(total, 1); // early_total
  __syncthreads();
  int sum = *total; // early_total
  out[blockIdx.x * 32 + T] = sum;
}
CASE(early_total, normalise<<<2, 32>>>(device(64), device(1)))
CASE(ok_one_block_total, normalise<<<1, 128>>>(device(128), device(1)))

// The last block to finish adds up the others' parts.
enum Fence { NONE, BLOCK, DEVICE };
__device__ __forceinline__ void fence(Fence scope) {
  if (scope == BLOCK) __threadfence_block();
  if (scope == DEVICE) __threadfence();
}
__global__ void finish(int *parts, unsigned *count, Fence scope) {
  parts[blockIdx.x] = blockIdx.x + 1; // no_fence narrow_fence
  fence(scope);
  if (atomicAdd(count, 1) != gridDim.x - 1) return;
  int first = parts[0]; // no_fence narrow_fence
  parts[gridDim.x] = first, *count = 0;
}
CASE(no_fence, finish<<<4, 1>>>(device(5), device<unsigned>(1), NONE))
CASE(narrow_fence, finish<<<4, 1>>>(device(5), device<unsigned>(1), BLOCK))
CASE(ok_fence, finish<<<4, 1>>>(device(5), device<unsigned>(1), DEVICE))

__global__ void locked(int *locks, int *total, int count) {
  int *lock = locks + blockIdx.x % count;
  while (atomicCAS(lock, 0, 1)) {}
  __threadfence();
  *total += 1; // two_locks
  __threadfence();
  atomicExch(lock, 0);
}
CASE(two_locks, locked<<<2, 1>>>(device(2), device(1), 2))
CASE(ok_lock, locked<<<9, 1>>>(device(1), device(1), 1))

__global__ void hand_over(volatile int *flag, int *data, bool is_late) {
  if (blockIdx.x == 0) {
    data[0] = 1;
    __threadfence();
    *flag = 1;
    if (is_late) data[1] = 2; // after_flag
    return;
  }
  while (!*flag) {}
  int value = data[is_late]; // after_flag
  atomicAdd(data + 2, value);
}
CASE(after_flag, hand_over<<<2, 1>>>(device(1), device(3), true))
CASE(ok_flag, hand_over<<<2, 1>>>(device(1), device(3), false))

#ifndef __CUDACC__
__global__ void release(int *flag, int *data) {
  if (blockIdx.x == 0) *data = 1, __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
  else if (__atomic_load_n(flag, __ATOMIC_ACQUIRE)) *data += 1;
}
CASE(ok_release, release<<<2, 1>>>(device(1), device(1)))
#endif

__global__ void shared_lock(int *out) {
  __shared__ int lock, total, data;
  __shared__ volatile int flag;
  if (T == 0) lock = total = flag = 0;
  __syncthreads();
  if (T % 64 == 0) {
    while (atomicCAS(&lock, 0, 1)) {}
    __threadfence_block();
    total += T;
    __threadfence_block();
    atomicExch(&lock, 0);
  }
  __syncthreads();
  if (T == 0) data = total, __threadfence_block(), atomicExch((int *)&flag, 1);
  if (T != 128) return;
  while (!flag) {}
  __threadfence_block();
  *out = data;
}
CASE(ok_shared_lock, shared_lock<<<1, 256>>>(device(1)))

__global__ void count_up(int *total) {
  *total += 1; // lanes_add
}
CASE(lanes_add, count_up<<<1, 32>>>(device(1)))
CASE(ok_one_lane_adds, count_up<<<1, 1>>>(device(1)))

__global__ void bin(int *bins, int width) {
  bins[T / width]++; // lanes_bin
}
CASE(lanes_bin, bin<<<1, 32>>>(device(32), 31))
CASE(ok_own_bins, bin<<<1, 32>>>(device(32), 1))

__global__ void shared_sum(int *out) {
  __shared__ int total;
  if (T == 0) total = 0;
  __syncthreads();
  total += T; // lanes_shared
  __syncthreads();
  out[T] = total;
}
CASE(lanes_shared, shared_sum<<<1, 32>>>(device(32)))

__global__ void greatest(float *best, const float *in) {
  float own = in[T] + T;
  if (own > *best) *best = own; // lanes_max
}
CASE(lanes_max, greatest<<<1, 32>>>(device<float>(1), device<float>(32)))

__global__ void set_bit(unsigned *bits, int step) {
  *bits |= 1u << T * step; // lanes_bits
}
CASE(lanes_bits, set_bit<<<1, 8>>>(device<unsigned>(1), 1))
CASE(ok_same_bit, set_bit<<<1, 8>>>(device<unsigned>(1), 0))

__global__ void atomic_bins(int *bins, float *sums) { atomicAdd(&bins[T % 3], 1), atomicAdd(&sums[T % 2], 0.5f); }
CASE(ok_atomics, atomic_bins<<<3, 128>>>(device(3), device<float>(2)))

__global__ void mark(int *found) {
  if (!*found) *found = 1;
}
CASE(ok_lanes_mark, mark<<<1, 32>>>(device(1)))

inline hipStream_t stream(unsigned flags = hipStreamNonBlocking) {
  hipStream_t made;
  OK(hipDeviceSynchronize());
  OK(hipStreamCreateWithFlags(&made, flags));
  return made;
}
inline void order(hipStream_t first, hipStream_t second) {
  hipEvent_t event;
  OK(hipEventCreate(&event));
  OK(hipEventRecord(event, first));
  OK(hipStreamWaitEvent(second, event, 0));
}
__global__ void put(int *cells) {
  cells[T] = T + 1; // two_kernels early_copy blocking_copy stream_free
}
__global__ void get(int *out, const int *cells) {
  int value = cells[T]; // two_kernels late_fill
  out[T] = value;
}
#define STREAMS(name, ...) \
  CASE(name, int *x = device(64); int *y = device(64); hipStream_t a = stream(); hipStream_t b = stream(); __VA_ARGS__)
static int host[64];
STREAMS(two_kernels, put<<<1, 32, 0, a>>>(x); get<<<1, 32, 0, b>>>(y, x))
STREAMS(early_copy, put<<<1, 32, 0, a>>>(x); OK(hipMemcpyAsync(y, x, 128, hipMemcpyDeviceToDevice, b)))
STREAMS(blocking_copy, put<<<1, 32, 0, a>>>(x); OK(hipMemcpy(host, x, 128, hipMemcpyDeviceToHost)))
STREAMS(late_fill, OK(hipMemsetAsync(x, 1, 128, a)); get<<<1, 32, 0, b>>>(y, x))
STREAMS(two_copies, OK(hipMemsetAsync(x, 1, 128, a)); OK(hipMemcpyAsync(y, x + 31, 8, hipMemcpyDeviceToDevice, b)))
STREAMS(stream_free, OK(hipMallocAsync(&x, 128, a)); order(a, b); put<<<1, 32, 0, b>>>(x); OK(hipFreeAsync(x, a)))
STREAMS(ok_event, put<<<1, 32, 0, a>>>(x); order(a, b); get<<<1, 32, 0, b>>>(y, x))
STREAMS(ok_host_waits, put<<<1, 32, 0, a>>>(x); OK(hipStreamSynchronize(a)); get<<<1, 32, 0, b>>>(y, x))
STREAMS(ok_host_asks, put<<<1, 32, 0, a>>>(x); while (hipStreamQuery(a)) {} (void)hipGetLastError(); get<<<1, 32, 0, b>>>(y, x))
STREAMS(ok_default_stream, put<<<1, 32, 0, stream(0)>>>(x); OK(hipMemcpy(host, x, 128, hipMemcpyDeviceToHost)))
STREAMS(ok_halves, put<<<1, 32, 0, a>>>(x); put<<<1, 32, 0, b>>>(x + 32); OK(hipMemsetAsync(y, 1, 128, b)))
STREAMS(ok_both_read, get<<<1, 32, 0, a>>>(y, x); get<<<1, 32, 0, b>>>(y + 32, x))
STREAMS(ok_stream_free, OK(hipMallocAsync(&x, 128, a)); order(a, b); put<<<1, 32, 0, b>>>(x); order(b, a); OK(hipFreeAsync(x, a)))

__global__ void lanes_lock(int *lock) {
  while (atomicCAS(lock, 0, 1)) {} // wave_lock
  atomicExch(lock, 0);
}
CASE(wave_lock, lanes_lock<<<1, 32>>>(device(1)))
CASE(ok_one_lane_locks, lanes_lock<<<40, 1>>>(device(1)))

__global__ void lanes_lock_shared(int *out) {
  __shared__ int lock;
  if (T == 0) lock = 0;
  __syncthreads();
  while (atomicExch(&lock, 1)) {} // wave_lock_shared
  atomicAdd(out, 1), atomicCAS(&lock, 1, 0);
}
CASE(wave_lock_shared, lanes_lock_shared<<<1, 2>>>(device(1)))

__global__ void meet(unsigned *arrived) {
  if (T == 0) for (atomicAdd(arrived, 1); atomicAdd(arrived, 0) < gridDim.x;) {} // too_many_blocks
  __syncthreads();
}
CASE(too_many_blocks, meet<<<5000, 1024>>>(device<unsigned>(1)))
CASE(ok_few_blocks, meet<<<8, 256>>>(device<unsigned>(1)))

__global__ void await(volatile int *flag, int setter) {
  if (blockIdx.x == setter) *flag = 1;
  while (!*flag) {} // last_block_sets nobody_sets
}
CASE(last_block_sets, await<<<5000, 1024>>>(device(1), 4999))
CASE(nobody_sets, await<<<1, 32>>>(managed(1), 1))
CASE(ok_first_block_sets, await<<<300, 64>>>(device(1), 0))
