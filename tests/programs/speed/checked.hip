// For scripts/bench/checks: runs the kernel that is named at a multiple of its usual size, prints its
// seconds and the bytes that it touches, and waits for its input to end.
#include "race.h"
#include <string>
constexpr int T = 16, WIDTH = 1024, DEPTH = 256;

__global__ void triad(float *out, const float *in) {
  size_t at = blockIdx.x * size_t(256) + threadIdx.x;
  out[at] = 2 * in[at] - 1;
}
__global__ void stencil(float *out, const float *in, int rows) {
  int x = blockIdx.x * T + threadIdx.x, y = blockIdx.y * T + threadIdx.y;
  auto at = [&](int x, int y) { return in[min(max(y, 0), rows - 1) * WIDTH + min(max(x, 0), WIDTH - 1)]; };
  out[y * WIDTH + x] = (at(x - 1, y) + at(x + 1, y) + at(x, y - 1) + at(x, y + 1)) / 4;
}
__global__ void matmul(float *out, const float *in) {
  __shared__ float left[T][T], right[T][T];
  int x = blockIdx.x * T + threadIdx.x, y = blockIdx.y * T + threadIdx.y;
  float sum = 0;
  for (int base = 0; base < DEPTH; base += T) {
    left[threadIdx.y][threadIdx.x] = in[y * WIDTH + base + threadIdx.x];
    right[threadIdx.y][threadIdx.x] = in[(base + threadIdx.y) * WIDTH + x];
    __syncthreads();
    for (int k = 0; k < T; k++) sum += left[threadIdx.y][k] * right[k][threadIdx.x];
    __syncthreads();
  }
  out[y * WIDTH + x] = sum / DEPTH;
}
__global__ void histogram(float *out, const float *in) {
  __shared__ unsigned bins[256];
  size_t at = blockIdx.x * size_t(256) + threadIdx.x;
  bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[(threadIdx.x * 37 + unsigned(in[at])) % 256], 1);
  __syncthreads();
  out[at] = bins[threadIdx.x];
}

int main(int, char **argv) {
  std::string name = argv[1];
  int rows = (name == "matmul" ? 1024 : 4096) * std::atoi(argv[2]);
  std::vector<float> cells(size_t(rows) * WIDTH, 1);
  float *in = on_device(cells), *out;
  OK(hipMalloc(&out, cells.size() * sizeof(float)));
  dim3 tiles(WIDTH / T, rows / T), tile(T, T);
  double time = seconds([&] {
    if (name == "triad") triad<<<cells.size() / 256, 256>>>(out, in);
    if (name == "stencil") stencil<<<tiles, tile>>>(out, in, rows);
    if (name == "matmul") matmul<<<tiles, tile>>>(out, in);
    if (name == "histogram") histogram<<<cells.size() / 256, 256>>>(out, in);
    OK(hipDeviceSynchronize());
  });
  std::vector<float> got(cells.size());
  OK(hipMemcpy(got.data(), out, got.size() * sizeof(float), hipMemcpyDeviceToHost));
  std::printf("%f %zu\n", time, 2 * cells.size() * sizeof(float)), std::fflush(stdout);
  std::getchar();
  return got != cells;
}
