// Smooths a row of samples: each becomes the mean of itself and its two neighbours. A block first
// copies its part of the row into a shared tile, with a halo of one more sample on either side.
//
// This program has two bugs, which docs/tutorial.md finds.
#include <hip/hip_runtime.h>

#include <cstdio>

constexpr int COUNT = 300, THREADS = 128, BLOCKS = (COUNT + THREADS - 1) / THREADS;

// Beyond the ends of the row, this gives the nearest sample.
__host__ __device__ int sample(const int *row, int i) {
  return row[i < 0 ? 0 : i < COUNT ? i : COUNT - 1];
}

__global__ void blur(const int *in, int *out) {
  __shared__ int tile[THREADS + 2];
  int i = blockIdx.x * THREADS + threadIdx.x;
  int t = threadIdx.x + 1;
  tile[t] = sample(in, i);
  if (t == 1) tile[0] = sample(in, i - 1);
  if (t == THREADS) tile[THREADS] = sample(in, i + 1);
  __syncthreads();
  int sum = tile[t - 1] + tile[t] + tile[t + 1];
  out[i] = sum / 3;
}

int main() {
  int *in, *out, wrong = 0;
  if (hipMallocManaged(&in, COUNT * sizeof *in) != hipSuccess) return 2;
  if (hipMallocManaged(&out, COUNT * sizeof *out) != hipSuccess) return 2;
  for (int i = 0; i < COUNT; i++) in[i] = 10 * i;
  blur<<<BLOCKS, THREADS>>>(in, out);
  if (hipDeviceSynchronize() != hipSuccess) return 2;
  for (int i = 0; i < COUNT; i++) {
    int expected = (sample(in, i - 1) + sample(in, i) + sample(in, i + 1)) / 3;
    if (out[i] == expected) continue;
    std::printf("out[%d] is %d, not %d\n", i, out[i], expected);
    wrong++;
  }
  std::printf("%d of %d samples are wrong\n", wrong, COUNT);
  return wrong != 0;
}
