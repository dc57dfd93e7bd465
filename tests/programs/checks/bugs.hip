// Planted bugs. A comment with a case's name marks each line that its report must name.
#include "cases.h"
#include "helper.h"
#include <sys/wait.h>
#include <unistd.h>

__global__ void fill(int *out, int n) {
  if (T <= n) out[T] = T; // off_by_one managed pinned registered forked
}
CASE(off_by_one, fill<<<1, 128>>>(device(100), 100))
CASE(managed, fill<<<1, 128>>>(managed(70), 70))
CASE(pinned, fill<<<1, 128>>>(pinned(3), 3))
static int host_cells[64];
CASE(registered, OK(hipHostRegister(host_cells, 40, 0)); fill<<<1, 64>>>(host_cells, 10))
CASE(forked, if (fork() != 0) _exit(wait(nullptr) < 0); fill<<<1, 128>>>(device(100), 100))

__global__ void shift(int *out, const int *in, int by) {
  int value = in[T + by]; // underrun far freed reused null host_pointer
  out[T] = value;
}
CASE(underrun, int *out = device(64); shift<<<1, 64>>>(out, device(64), -2))
CASE(far, int *in = device(1024); shift<<<1, 64>>>(device(1024), in, 2048))
CASE(freed, int *in = device(64); OK(hipFree(in)); shift<<<1, 64>>>(device(64), in, 3))
// More is allocated and freed than there are addresses, and what comes last stays.
CASE(reused, for (int turn = 0; turn < 26; turn++) OK(hipFree(fresh<char>(1 << 30)));
     int *in = device(64); OK(hipFree(in));
     for (int turn = 0; turn < 4; turn++) OK(hipFree(fresh<char>(1 << 30)));
     shift<<<1, 64>>>(device(64), in, 0))
CASE(null, shift<<<1, 64>>>(device(64), nullptr, 0))
CASE(host_pointer, shift<<<1, 64>>>(device(64), host_cells, 0))

using Four = FOUR_INTS;
__global__ void wide(Four *out, const Four *in) {
  Four all = in[T]; // straddle
  out[T] = all;
}
CASE(straddle, wide<<<1, 3>>>(device<Four>(3), (Four *)device(10)))

__global__ void uniform(int *__restrict__ out, const int *__restrict__ in, int at) {
  int value = in[at]; // scalar
  out[T] = value;
}
CASE(scalar, uniform<<<1, 64>>>(device(64), device(8), 9))

__global__ void merged(int *__restrict__ out, const int *__restrict__ in) {
  out[T] = in[0] + in[1] + in[2] + in[3]; // merged_scalars
}
CASE(merged_scalars, merged<<<1, 64>>>(device(64), device(3)))

__global__ void tally(int *bins) {
  atomicAdd(&bins[T / 3], 1); // atomic
}
CASE(atomic, tally<<<1, 64>>>(device(16)))

__global__ void letters(char *text) {
  text[T] = 'a'; // one_byte
}
CASE(one_byte, letters<<<1, 6>>>(device<char>(5)))

__global__ void through_header(int *out) {
  put(out, 2 * T, T); // header
}
CASE(header, through_header<<<1, 64>>>(device(100)))

__attribute__((aligned(256))) __device__ int table[10];
__attribute__((aligned(256))) __device__ int other_table[10];
__global__ void tables(int *out) {
  table[T] = other_table[T % 10]; // variable
}
CASE(variable, tables<<<1, 11>>>(nullptr))

__global__ void unrolled(int *out) {
#pragma unroll
  for (int row = 0; row < 8; row++) out[64 * row + T] = row; // repeated
}
CASE(repeated, int *out = device(64); for (int turn = 0; turn < 3; turn++) unrolled<<<5, 64>>>(out))
CASE(two_bugs, fill<<<1, 128>>>(device(100), 100); letters<<<1, 6>>>(device<char>(5)))

// Long enough for blocks to lead, on several cores.
__global__ void late(unsigned *out) {
  __shared__ unsigned tile[128];
  unsigned value = T;
  for (int turn = 0; turn < WORK; turn++) value = value * 33 ^ value >> 7;
  tile[T] = value; // late_race
  if (blockIdx.x != 299) __syncthreads();
  value = tile[127 - T]; // late_race
  out[128 * blockIdx.x + T] = value; // late_overrun
}
CASE(late_overrun, late<<<299, 128>>>(device<unsigned>(128 * 299 - 1)))
CASE(late_race, late<<<300, 128>>>(device<unsigned>(128 * 300)))

__global__ void fixed_tile(int *out, int by) {
  __shared__ int tile[50];
  tile[T + by] = T; // static_shared shared_underrun
  __syncthreads();
  out[T] = tile[T / 2];
}
CASE(static_shared, fixed_tile<<<1, 51>>>(device(64), 0))
CASE(shared_underrun, fixed_tile<<<1, 50>>>(device(64), -1))

__global__ void sized_tile(int *out) {
  extern __shared__ int cells[];
  cells[T] = T; // dynamic_shared
  __syncthreads();
  out[T] = cells[0];
}
CASE(dynamic_shared, sized_tile<<<1, 64, 64>>>(device(64)))

// In each of these races only the two threads that are named meet.
__global__ void exchange(int *out, int writer, int reader) {
  __shared__ int cell[2];
  if (T == writer) cell[out[0]] = T; // write_read read_write
  if (T == reader) {
    int value = cell[out[1]]; // write_read read_write
    out[2] = value;
  }
}
CASE(write_read, exchange<<<1, 128>>>(device(3), 3, 70))
CASE(read_write, exchange<<<1, 128>>>(device(3), 70, 3))

__global__ void contest(int *out) {
  __shared__ int winner;
  if (T % 64 == 5) winner = T; // write_write
  __syncthreads();
  out[T] = winner;
}
CASE(write_write, contest<<<1, 128>>>(device(128)))

// The writer's own wave is the first and the last to read.
__global__ void readers(int *out) {
  __shared__ int cell;
  if (T == 0) cell = 1;
  __syncthreads();
  int value = T % 64 == 0 ? *(volatile int *)&cell : 0; // several_readers
  for (int turn = 0; turn < 2000 && T == 0; turn++) value += *(volatile int *)&cell;
  if (T == 0) cell = value; // several_readers
  out[T] = value;
}
CASE(several_readers, readers<<<1, 128>>>(device(128)))

__global__ void overlap(int *out) {
  __shared__ int words[2];
  if (T == 1) words[out[0]] = 7; // one_byte_race
  if (T == 100) ((char *)words)[out[1] + 3] = 1; // one_byte_race
  __syncthreads();
  if (T == 0) out[2] = words[out[0]];
}
CASE(one_byte_race, overlap<<<1, 128>>>(device(3)))

__global__ void unprepared(int *out) {
  __shared__ int count;
  if (T == 0) count = 0; // atomic_write
  if (T == 64) atomicAdd(&count, 1); // atomic_write
  __syncthreads();
  out[T] = count;
}
CASE(atomic_write, unprepared<<<1, 128>>>(device(128)))

__global__ void hasty(float *out) {
  __shared__ float sum;
  if (T == 0) sum = 0;
  __syncthreads();
  if (T == 64) atomicAdd(&sum, 1.5f); // atomic_read
  if (T == 0) *out = sum; // atomic_read
}
CASE(atomic_read, hasty<<<1, 128>>>(device<float>(1)))

__global__ void rounds(int *out, int count) {
  __shared__ int tile[128];
  int sum = 0;
#pragma nounroll
  for (int round = 0; round < count; round++) {
    tile[T] = round; // loop_race
    __syncthreads();
    sum += tile[127 - T]; // loop_race
  }
  out[128 * blockIdx.x + T] = sum;
}
CASE(loop_race, rounds<<<4, 128>>>(device(512), 5))

__global__ void apart(int *out) {
  if (T < 64) {
    out[T] = 1;
    __syncthreads(); // two_barriers
    out[T] *= out[127 - T];
  } else {
    __syncthreads(); // two_barriers
    atomicAdd(out + 128, 1);
  }
}
CASE(two_barriers, apart<<<1, 128>>>(device(129)))

__global__ void divergent(int *out) {
  __shared__ int tile[32];
  tile[T] = T;
  if (T < 16) __syncthreads(); // divergent_barrier
  int value = tile[31 - T]; // divergent_barrier
  out[T] = value;
}
CASE(divergent_barrier, divergent<<<1, 32>>>(device(32)))

__global__ void skipping(int *out) {
  if (T % 2) __syncthreads(); // skipped_barrier
  out[T] = 1;
  __syncthreads(); // skipped_barrier
}
CASE(skipped_barrier, skipping<<<1, 32>>>(device(32)))

__global__ void spinning(int *out, int *outer_flag, bool is_set) {
  __shared__ int own_flag;
  volatile int *flag = outer_flag ? outer_flag : &own_flag;
  if (T == 0) own_flag = 0;
  __syncthreads();
  if (T == 64) while (!*flag) {} // shared_flag global_flag forgotten_flag
  __syncthreads(); // shared_flag global_flag forgotten_flag
  if (T == 0 && is_set) *flag = 1;
}
CASE(shared_flag, spinning<<<1, 128>>>(nullptr, nullptr, true))
CASE(global_flag, spinning<<<3, 128>>>(nullptr, managed(1), true))
CASE(forgotten_flag, spinning<<<1, 128>>>(nullptr, nullptr, false))

__global__ void counting(int *out, int *flag) {
  int turns = 0;
  if (T == 64) while (!atomicAdd(flag, 0)) turns++; // counted_spin
  __syncthreads(); // counted_spin
  if (T == 0) atomicExch(flag, 1);
  out[T] = turns;
}
CASE(counted_spin, counting<<<1, 128>>>(device(128), device(1)))

// No thread returns in these, and none that misses a barrier touches shared memory afterwards.
__global__ void bypass(int *out, int from, int to) {
  out[T] = 1;
  if (from <= T && T < to) __syncthreads(); // last_wave_skips first_wave_skips lanes_skip
  out[T] += 2;
} // last_wave_skips first_wave_skips lanes_skip
CASE(last_wave_skips, bypass<<<1, 128>>>(device(128), 0, 64))
CASE(first_wave_skips, bypass<<<1, 128>>>(device(128), 64, 128))
CASE(lanes_skip, bypass<<<1, 32>>>(device(32), 0, 16))

__global__ void halving(int *out) {
  __shared__ int tile[128];
  tile[T] = T;
  __syncthreads();
  for (int step = blockDim.x / 2; step; step /= 2)
    if (T < step) {
      tile[T] += tile[T + step];
      __syncthreads(); // barrier_in_branch
    }
  if (T == 0) out[blockIdx.x] = tile[0];
} // barrier_in_branch
CASE(barrier_in_branch, halving<<<2, 128>>>(device(2)))
