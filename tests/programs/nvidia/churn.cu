// Fills the GPU, or with an argument so many blocks, with warps that compute until a line comes on
// standard input. Then checks every thread's result.
#include "check.h"
#include <cstdlib>
#include <vector>
struct Flags { int started, released; };
struct Result { unsigned turns, value; };
__device__ __noinline__ unsigned stir(unsigned value, unsigned id) { return value + 2 * id + 1; }
__global__ void __launch_bounds__(1024, 2) churn(volatile Flags *flags, Result *results) {
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x, turns = 0, value = 0;
  if (id == gridDim.x * blockDim.x - 1) flags->started = 1;
  while (turns % 4096 || !flags->released) {
    value = stir(value, id);
    turns++;
  }
  results[id] = {turns, value};
}
__global__ void finale(Result *results) { results->turns += threadIdx.x; }
int main(int argc, char **argv) {
  cudaDeviceProp gpu;
  OK(cudaGetDeviceProperties(&gpu, 0));
  int blocks = argc > 1 ? std::atoi(argv[1]) : gpu.multiProcessorCount * (gpu.maxThreadsPerMultiProcessor / 1024);
  std::vector<Result> got(blocks * 1024);
  Flags *flags;
  Result *results;
  OK(cudaMallocHost(&flags, sizeof *flags));
  OK(cudaMalloc(&results, got.size() * sizeof *results));
  *flags = {};
  churn<<<blocks, 1024>>>(flags, results);
  while (!static_cast<volatile Flags *>(flags)->started) {}
  std::printf("spinning with %d warps\n", blocks * 32);
  std::fflush(stdout);
  std::getchar();
  flags->released = 1;
  finale<<<1, 1>>>(results);
  OK(cudaMemcpy(got.data(), results, got.size() * sizeof *results, cudaMemcpyDeviceToHost));
  bool right = true;
  for (unsigned id = 0; id < got.size(); id++) right &= got[id].value == got[id].turns * (2 * id + 1);
  return verdict(right);
}
