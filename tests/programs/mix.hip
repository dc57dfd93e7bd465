// A loop with a branch and a barrier. tests/sessions/model/kernel.rs follows it line by line.
#include "check.h"
__global__ void mix(int *out) {
  __shared__ int cells[96], bonus;
  int t = threadIdx.x, i = 96 * blockIdx.x + t;
  int sum = 1000 * i, turn = 0;
  float weight = i;
  cells[t] = sum;
  if (t == 0) bonus = 100 + blockIdx.x;
  __syncthreads();
  for (; turn < 2; turn++) {
    if (i % 3 == turn)
      sum += 1;
    else
      sum += 10;
    cells[t] = sum;
    __syncthreads();
  }
  sum += bonus;
  out[i] = sum + cells[(t + 64) % 96];
}
int main() {
  int *out, got[192], total = 0;
  OK(hipMalloc(&out, sizeof got));
  mix<<<2, 96>>>(out);
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  for (int result : got) total += result;
  std::printf("total %d\n", total);
}
