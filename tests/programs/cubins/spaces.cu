// A variable of each address class, in two kernels.
__device__ int global = 11;
__constant__ int constant[2] = {21, 22};
namespace inner { static __device__ int hidden = 31; }
__shared__ int common[4];
extern __shared__ float dynamic[];

static __device__ int helper(int x) {
  static int calls = 41;
  return common[x] + dynamic[x] + calls++ + inner::hidden++;
}

extern "C" __global__ void first(int *io, int limit) {
  __shared__ int only_first[8];
  only_first[limit] = global + constant[limit];
  io[0] = helper(only_first[1]);
}

extern "C" __global__ void second(int *io) { __shared__ double only_second[20]; io[0] = helper(only_second[io[1]]); }
