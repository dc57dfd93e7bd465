// A kernel that an optimizer turns into one function, with an array that has to stay in memory.
#include "check.h"
__device__ inline int pick(const int *table, int count, int *log) {
  __shared__ int turns;
  turns = count;
  int total = 0;
  for (int k = 0; k < count; k++) {
    total += table[log[k] % count];
    log[64 + threadIdx.x] = total;
    __syncthreads();
  }
  return total + turns;
}
__global__ void inlined(int *log, int count) {
  int table[300];
  for (int k = 0; k < count; k++) table[k] = 3 * k + threadIdx.x;
  log[128 + threadIdx.x] = pick(table, count, log);
}
int main() {
  int *log;
  OK(hipMallocManaged(&log, 192 * sizeof(int)));
  for (int k = 0; k < 4; k++) log[k] = 3 - k;
  inlined<<<1, 64>>>(log, 4);
  OK(hipDeviceSynchronize());
  return verdict(log[129] == 26);
}
