// What each file of the program has its own copy of, under one name. NUMBER tells the files apart.
#include "check.h"
static __constant__ int table[2] = {NUMBER, -NUMBER};
namespace {
__device__ int hidden = 10 * NUMBER;
}
static void load(int first) {
  int values[2] = {first, first + 1}, scaled = 10 * first;
  OK(hipMemcpyToSymbol(HIP_SYMBOL(table), values, sizeof values));
  OK(hipMemcpyToSymbol(HIP_SYMBOL(hidden), &scaled, sizeof scaled));
}
static __device__ __noinline__ int pick(int index) {
  static int calls = 100 * NUMBER;
  atomicAdd(&calls, 1);
  return table[index] + hidden + calls;
}
static __global__ void mirror(int *out) {
  __shared__ int staged[2];
  staged[threadIdx.x] = pick(threadIdx.x);
  __syncthreads();
  out[threadIdx.x] = staged[1 - threadIdx.x];
}
