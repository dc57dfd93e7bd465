// Overruns into a neighbour, and misaligned accesses, as in bugs.hip. The cases named ok_* are correct.
#include "cases.h"

__global__ void two_tiles(int *out, int shift, int skip) {
  __shared__ int left[32], right[32];
  right[T + skip] = 1; // shared_back
  __syncthreads();
  left[T + shift] = 2; // shared_next
  __syncthreads();
  out[T] = left[31 - T] + right[31 - T];
}
CASE(shared_next, two_tiles<<<1, 32>>>(device(32), 1, 0))
CASE(shared_back, two_tiles<<<1, 32>>>(device(32), 0, -1))
CASE(ok_two_tiles, two_tiles<<<1, 32>>>(device(32), 0, 0))

__global__ void rows(float *out, int row) {
  __shared__ float tile[4][8], after[32];
  tile[T / 8][T % 8] = T, after[T] = 1;
  __syncthreads();
  float cell = tile[row][T % 8]; // shared_row
  __syncthreads();
  out[T] = cell + after[31 - T];
}
CASE(shared_row, rows<<<1, 32>>>(device<float>(32), 4))
CASE(ok_rows, rows<<<1, 32>>>(device<float>(32), 3))

__global__ void bins(int *out, int count) {
  __shared__ int counts[16], others[16];
  counts[T] = others[T] = 0;
  __syncthreads();
  atomicAdd(&counts[T + count], 1); // shared_atomic
  __syncthreads();
  out[T] = counts[T] + others[15 - T];
}
CASE(shared_atomic, bins<<<1, 16>>>(device(16), 1))
CASE(ok_bins, bins<<<1, 16>>>(device(16), 0))

__device__ int first[16], second[16];
__global__ void variables(int shift) {
  first[T + shift] = second[T] + 1; // device_next
}
CASE(device_next, variables<<<1, 1>>>(16))
CASE(ok_variables, variables<<<1, 16>>>(0))

__global__ void locals(int *out, int count) {
  volatile int before[8], middle[8], after[8];
  for (int at = 0; at < 8; at++) before[at] = middle[at] = after[at] = T;
  int value = middle[T % count]; // local_next
  out[T] = value + before[T % 8] + after[T % 8];
}
CASE(local_next, locals<<<1, 32>>>(device(32), 9))
CASE(ok_locals, locals<<<1, 32>>>(device(32), 8))

// Each call has its array at another address.
__device__ __attribute__((noinline)) int descend(int depth) {
  volatile int own[2];
  own[depth % 2] = depth;
  return depth ? descend(depth - 1) + own[depth % 2] : 0;
}
__global__ void recursion(int *out, int depth) { out[T] = descend(depth); }
CASE(ok_recursion, recursion<<<1, 8>>>(device(8), 20))

// One instruction serves both arrays, in turn and at once.
__global__ void swapping(int *out, int rounds) {
  __shared__ int ping[32], pong[32];
  int *from = ping, *to = pong;
  from[T] = T;
  for (int round = 0; round < rounds; round++) {
    __syncthreads();
    to[T] = from[31 - T];
    int *old = from;
    from = to, to = old;
  }
  __syncthreads();
  out[T] = T < 16 ? ping[T + 16] : pong[T - 16];
}
CASE(ok_swapping, swapping<<<1, 32>>>(device(32), 3))

__global__ void word(int *out, const int *in) {
  int value = in[T]; // odd_pointer
  out[T] = value;
}
CASE(odd_pointer, word<<<1, 8>>>(device(8), (int *)(device<char>(40) + 1)))
CASE(ok_pointer, word<<<1, 8>>>(device(8), device(9) + 1))

__global__ void through_cast(char *bytes, int offset) {
  *(double *)(bytes + offset + 8 * T) = T; // odd_cast
}
CASE(odd_cast, through_cast<<<1, 8>>>(device<char>(80), 4))
CASE(ok_cast, through_cast<<<1, 8>>>(device<char>(80), 8))

using Four = FOUR_FLOATS;
__global__ void vectors(Four *out, const Four *in) {
  Four all = in[T]; // odd_vector
  out[T] = all;
}
CASE(odd_vector, vectors<<<1, 8>>>(device<Four>(8), (Four *)(device<float>(40) + 1)))
CASE(ok_vector, vectors<<<1, 8>>>(device<Four>(8), (Four *)(device<float>(40) + 4)))

__global__ void carved(short *out, int header) {
  extern __shared__ char pool[];
  short *cells = (short *)(pool + header);
  cells[T] = T; // odd_shared
  __syncthreads();
  memcpy(out + T, pool + header + 2 * (7 - T), 1);
}
CASE(odd_shared, carved<<<1, 8, 64>>>(device<short>(8), 3))
CASE(ok_shared, carved<<<1, 8, 64>>>(device<short>(8), 2))

__global__ void reinterpreted(int *out, int *in) {
  long value = reinterpret_cast<long *>(in)[T]; // odd_reinterpret
  out[T] = value + (value >> 32);
}
CASE(odd_reinterpret, reinterpreted<<<1, 8>>>(device(8), device(20) + 1))

// Compilers may make one wide access of each of these.
struct __attribute__((packed)) Packed { char tag; int value; };
__global__ void packed(int *out, const Packed *in, const unsigned char *bytes) {
  int copied;
  memcpy(&copied, bytes + T, 4);
  out[T] = in[T].value + copied + (bytes[T + 8] | bytes[T + 9] << 8);
}
CASE(ok_packed, packed<<<1, 8>>>(device(8), device<Packed>(8), device<unsigned char>(20)))
