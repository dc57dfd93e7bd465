// With callee.cu and -rdc=true. Run by the interpreter in tests/shadows/cubins, as values.cu is.
#include "callee.h"

static __device__ int local(int own) {
  return own + 1;
}

__device__ int relay(int *io, int slot, int extra) {
  int seen = pass_on(io, local(slot));
  return far(io, seen, extra) + slot + extra;
}

struct Counter {
  int count;
  __device__ int bump(int by, int limit) {
    count += by;
    return count + limit;
  }
};

extern "C" __global__ void linked(int *io, int limit) {
  int own = threadIdx.x;
  int late;
  Pair pair = {io[0], io[1]};
  Wide wide = {{1, 2, 3, 4, 5, 6}};
  Counter counter = {7};
  io[40] = relay(io, own, limit);
  io[41] = by_value(pair, wide, pair);
  io[42] = many(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22);
  io[43] = counter.bump(own, 9);
  auto add = [&](int more, short small) {
    return own + more + small;
  };
  io[44] = add(20, 5);
  io[45] = one_line(own, pair);
  late = io[2];
  io[46] = late + own;
}

int main() {
  int io[64], *on_device;
  for (int i = 0; i < 64; i++) io[i] = 100 + i;
  cudaMalloc(&on_device, sizeof io);
  cudaMemcpy(on_device, io, sizeof io, cudaMemcpyHostToDevice);
  linked<<<1, 8>>>(on_device, 3);
  return cudaDeviceSynchronize() != cudaSuccess;
}
