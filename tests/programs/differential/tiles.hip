// Blocks of 1,024 threads that meet at two barriers in a loop.
// The test interprets the GPU code, so it must stay within what tests/sessions/differential/source.rs reads.
#include "check.h"
__device__ int blend(int near, int far) {
  int mixed = near * 3 + far;
  return mixed % 1009 + near % 2 + far % 3;
}
__global__ void tiles(int *out, int rounds, int width) {
  __shared__ int tile[1024];
  int row = threadIdx.y;
  int column = threadIdx.x;
  int id = row * width + column;
  int stride = width * 64 + blockIdx.y;
  int sum = id + 5000;
  for (int turn = 0; turn < rounds; turn++) {
    int mark = stride * (turn + 1) + id;
    tile[id] = mark;
    __syncthreads();
    int across = tile[column * width + row];
    sum = sum + across + mark;
    __syncthreads();
    sum = sum + blend(across, id);
  }
  out[blockIdx.y * 1024 + id] = sum + row + column + stride + rounds + width;
}
int main() {
  int *out, got[2048];
  OK(hipMalloc(&out, sizeof got));
  tiles<<<dim3(1, 2, 1), dim3(32, 32, 1)>>>(out, 3, 32);
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  long long all = 0;
  for (int value : got) all += value;
  std::printf("sum %lld\n", all);
}
