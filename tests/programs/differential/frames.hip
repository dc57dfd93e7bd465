// Nested and recursive calls, with 64-bit integers, floats and arrays in private memory.
// The test interprets the GPU code, so it must stay within what tests/sessions/differential/source.rs reads.
#include "check.h"
__device__ float halve(int whole, float extra) {
  float part = whole * 0.5f;
  return part + extra + whole;
}
__device__ long long widen(int low, int high) {
  long long wide = high * 4294967296LL + low;
  return wide + low + high;
}
__device__ int descend(int depth, int seed) {
  int found = seed * 2 + depth;
  if (depth > 0) {
    int below = descend(depth - 1, seed + 100);
    found = found + below;
  }
  return found + seed + depth;
}
__device__ int gather(int who, float weight) {
  int picks[3] = {who + 1, who * 2 + 3, who * 5 + 7};
  long long big = widen(picks[who % 3], who + 9);
  picks[1] = descend(who % 3, who);
  float scaled = halve(picks[1], weight);
  int rest = big % 1013;
  return rest + picks[0] + picks[1] + (scaled > weight) + who;
}
__global__ void frames(int *out, int offset, float bias) {
  __shared__ int board[128];
  int id = threadIdx.y * blockDim.x + threadIdx.x;
  int block = blockIdx.z * gridDim.x + blockIdx.x;
  float level = halve(id + block, bias);
  int first = gather(id + offset + block, level);
  board[id] = first;
  __syncthreads();
  int second = gather(board[127 - id] % 50, bias);
  out[block * 128 + id] = first + second + (level > bias) + offset;
}
int main() {
  int *out, got[512];
  OK(hipMalloc(&out, sizeof got));
  frames<<<dim3(2, 1, 2), dim3(16, 8, 1)>>>(out, 40, 2.25f);
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  long long all = 0;
  for (int value : got) all += value;
  std::printf("sum %lld\n", all);
}
