// ../matmul.hip with matrices of 512 by 512 and tiles of 16 by 16.
#include "race.h"
constexpr int T = 16, N = 512;
__global__ void matmul(const float *a, const float *b, float *c, size_t n) {
  __shared__ float ta[T][T], tb[T][T];
  size_t row = blockIdx.y * T + threadIdx.y;
  size_t col = blockIdx.x * T + threadIdx.x;
  float sum = 0;
  for (size_t base = 0; base < n; base += T) {
    ta[threadIdx.y][threadIdx.x] = a[row * n + base + threadIdx.x];
    tb[threadIdx.y][threadIdx.x] = b[(base + threadIdx.y) * n + col];
    __syncthreads();
    for (int k = 0; k < T; k++) sum += ta[threadIdx.y][k] * tb[k][threadIdx.x];
    __syncthreads();
  }
  c[row * n + col] = sum;
}
// One block of the kernel, with a loop over its work-items between each two barriers.
void tile(const float *a, const float *b, float *c, size_t top, size_t left) {
  float ta[T][T], tb[T][T], sum[T][T] = {};
  for (size_t base = 0; base < N; base += T) {
    for (int y = 0; y < T; y++)
      for (int x = 0; x < T; x++) ta[y][x] = a[(top + y) * N + base + x], tb[y][x] = b[(base + y) * N + left + x];
    for (int y = 0; y < T; y++)
      for (int x = 0; x < T; x++)
        for (int k = 0; k < T; k++) sum[y][x] += ta[y][k] * tb[k][x];
  }
  for (int y = 0; y < T; y++)
    for (int x = 0; x < T; x++) c[(top + y) * N + left + x] = sum[y][x];
}
int main() {
  std::vector<float> a(N * N), b(N * N), want(N * N);
  for (int i = 0; i < N * N; i++) a[i] = i % 7, b[i] = i % 5;
  float *da = on_device(a), *db = on_device(b), *c = on_device(want);
  return race(c, want, 0, [&] { matmul<<<dim3(N / T, N / T), dim3(T, T)>>>(da, db, c, N); }, [&] {
    for (size_t top = 0; top < N; top += T)
      for (size_t left = 0; left < N; left += T) tile(a.data(), b.data(), want.data(), top, left);
  });
}
