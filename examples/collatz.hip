// Each work-item counts the Collatz steps from its own number down to 1, so the lanes of a wave
// leave the loop at different times. Each block then reports its longest run.
#include <hip/hip_runtime.h>

#include <cstdio>

constexpr int BLOCKS = 2, THREADS = 128;

__device__ int steps_to_one(unsigned n) {
  int steps = 0;
  while (n != 1) {
    n = n % 2 ? 3 * n + 1 : n / 2;
    steps++;
  }
  return steps;
}

__global__ void collatz(int *longest) {
  __shared__ int counts[THREADS];
  unsigned start = blockIdx.x * blockDim.x + threadIdx.x + 1;
  int steps = steps_to_one(start);
  counts[threadIdx.x] = steps;
  __syncthreads();
  if (threadIdx.x == 0) {
    int best = 0;
    for (int count : counts) best = max(best, count);
    longest[blockIdx.x] = best;
  }
}

int main() {
  int *longest;
  if (hipMallocManaged(&longest, BLOCKS * sizeof *longest) != hipSuccess) return 1;
  collatz<<<BLOCKS, THREADS>>>(longest);
  if (hipDeviceSynchronize() != hipSuccess) return 1;
  for (int block = 0; block < BLOCKS; block++)
    std::printf("block %d: at most %d steps\n", block, longest[block]);
}
