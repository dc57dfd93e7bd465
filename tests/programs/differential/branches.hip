// Lanes that part at branches and loops, between barriers. The last wave of each block is not full.
// The test interprets the GPU code, so it must stay within what tests/sessions/differential/source.rs reads.
#include "check.h"
__device__ int climb(int from, int steps) {
  int height = from + 11;
  for (int rung = 0; rung < steps; rung++) {
    height = height + from + rung;
  }
  return height + from + steps;
}
__global__ void branches(int *out, int base) {
  __shared__ int cells[144];
  int id = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int key = base + blockIdx.x * 1000 + id;
  int score = key * 2;
  cells[id] = key;
  __syncthreads();
  for (int pass = 0; pass < 2; pass++) {
    int other = cells[(id + 67) % 144];
    if ((id + pass) % 3 == 0) {
      int gain = climb(other, id % 4);
      score = score + gain;
    } else {
      int loss = other % 17 + 1;
      if (id % 2 == 1) {
        loss = loss + climb(id, 1);
      }
      score = score + key - loss;
    }
    __syncthreads();
    if (id % 5 < 3) {
      cells[id] = score + other;
    }
    __syncthreads();
  }
  out[blockIdx.x * 144 + id] = score + key + base;
}
int main() {
  int *out, got[432];
  OK(hipMalloc(&out, sizeof got));
  branches<<<dim3(3, 1, 1), dim3(8, 6, 3)>>>(out, 700);
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  long long all = 0;
  for (int value : got) all += value;
  std::printf("sum %lld\n", all);
}
