// Kernels for the tests of run control. The argument names the one to launch.
#include "check.h"
#include <cassert>
#include <string>
#include <sys/wait.h>
#include <unistd.h>
extern "C" {
__device__ int cells[256], released;
__device__ __noinline__ int triple(int value) { return 3 * value; }
__global__ void count() { atomicAdd(&cells[0], triple(1)); }
__global__ void exchange() {
  __shared__ int tile[128];
  int id = threadIdx.x;
  tile[id] = triple(id);
  __syncthreads();
  cells[blockIdx.x * 128 + id] = tile[127 - id];
}
__global__ void race() {
  int slot = atomicAdd(&cells[0], 1);
  for (int turn = 0; turn < blockIdx.x * 7 % 40; turn++) slot = triple(slot) % 1000;
  cells[1] = cells[1] * 31 + slot;
}
__global__ void spin() { while (!*(volatile int *)&released) {} }
__global__ void stray(int *nowhere) { *(threadIdx.x % 30 == 7 ? nowhere : cells) = 1; }
__global__ void asserting() { assert(threadIdx.x != 5); }
__global__ void trapping() { __builtin_debugtrap(), cells[0] = 9; }
__global__ void unknown() { asm volatile("s_setvskip s0, s1"); }
__device__ int descend(int depth) { return depth < 0 ? 0 : descend(depth + 1) + 1; }
__global__ void overflow() { cells[0] = descend(0); }
}
void report() {
  int got[256];
  OK(hipMemcpyFromSymbol(got, HIP_SYMBOL(cells), sizeof got));
  std::printf("%d %d %d\n", got[0], got[1], got[255]);
  std::fflush(stdout);
}
int main(int, char **argv) {
  std::string name = argv[1];
  if (name == "count") count<<<3, 128>>>();
  if (name == "million") count<<<4096, 256>>>();
  if (name == "exchange") exchange<<<2, 128>>>();
  if (name == "race") race<<<300, 64>>>();
  if (name == "spin") spin<<<64, 256>>>();
  if (name == "stray") stray<<<1, 64>>>((int *)0x1000);
  if (name == "asserting") asserting<<<1, 64>>>();
  if (name == "trapping") trapping<<<1, 1>>>();
  if (name == "unknown") unknown<<<1, 1>>>();
  if (name == "overflow") overflow<<<1, 1>>>();
  if (name == "fork") {
    bool is_child = !fork();
    count<<<1, is_child ? 1 : 2>>>();
    if (!is_child) wait(nullptr);
  }
  report();
}
