// Launches that are long enough to use several cores. The argument names the one to make.
#include "check.h"
#include <string>
constexpr int BLOCKS = 160, ITEMS = 128;
extern "C" {
__device__ unsigned tickets, order[BLOCKS], cells[BLOCKS * ITEMS], contested;
__global__ void unused() {}
// Blocks differ in length, meet at barriers, and load what they have stored.
__device__ unsigned churn() {
  __shared__ unsigned tile[ITEMS];
  unsigned id = threadIdx.x, value = id, *own = &cells[blockIdx.x * ITEMS];
  for (int pass = 0; pass < 2 + blockIdx.x * 7 % 5; pass++) {
    for (int turn = 0; turn < 200 + blockIdx.x * 37 % 300; turn++) value = value * 33 ^ value >> 7;
    tile[id] = value, own[id] = value + pass;
    __syncthreads();
    value = tile[(id + 1) % ITEMS] + own[ITEMS - 1 - id];
    __syncthreads();
  }
  return value;
}
__global__ void ordered() {
  unsigned value = churn();
  if (threadIdx.x == 0) order[atomicAdd(&tickets, 1)] = value + blockIdx.x;
}
__global__ void racing() {
  unsigned before = contested;
  contested = before * 31 + churn() + contested;
}
__global__ void stray(unsigned *nowhere) {
  *(blockIdx.x == 150 && threadIdx.x == 70 ? nowhere : &contested) = churn();
}
}
int main(int, char **argv) {
  std::string name = argv[1];
  if (name == "ordered") ordered<<<BLOCKS, ITEMS>>>();
  if (name == "racing") racing<<<BLOCKS, ITEMS>>>();
  if (name == "stray") stray<<<BLOCKS, ITEMS>>>((unsigned *)0x1000);
  unsigned got[BLOCKS + 1];
  OK(hipMemcpyFromSymbol(got, HIP_SYMBOL(order), sizeof order));
  OK(hipMemcpyFromSymbol(got + BLOCKS, HIP_SYMBOL(contested), sizeof contested));
  for (unsigned value : got) std::printf("%u\n", value);
}
