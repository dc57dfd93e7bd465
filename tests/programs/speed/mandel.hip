// ../mandel.hip with 1,024 by 1,024 points and up to 256 turns.
#include "race.h"
__host__ __device__ inline double escape(int i, int side) {
  // The host has no fused multiply-add, and one rounding can change the number of turns.
#pragma clang fp contract(off)
  double cr = 3.0 * (i % side) / side - 2, ci = 2.0 * (i / side) / side - 1, zr = 0, zi = 0;
  int turns = 0;
  while (turns < 256 && zr * zr + zi * zi < 4) {
    double next = zr * zr - zi * zi + cr;
    zi = 2 * zr * zi + ci;
    zr = next;
    turns++;
  }
  return turns + sqrt(zr * zr + zi * zi) / exp(1.0 + cr);
}
__global__ void mandel(double *out, int side) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = escape(i, side);
}
int main() {
  const int side = 1024, n = side * side;
  std::vector<double> want(n);
  double *out = on_device(want);
  return race(out, want, 1e-12, [&] { mandel<<<n / 64, 64>>>(out, side); }, [&] {
    for (int i = 0; i < n; i++) want[i] = escape(i, side);
  });
}
