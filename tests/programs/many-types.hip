// One unit of a large program, for scripts/bench/shadow: many functions, and a library's types.
#include <hip/hip_runtime.h>

#include <complex>
#include <map>
#include <random>
#include <vector>

namespace {
template <int N> struct Particle {
  float position[3], speed[3];
  int kind, age;
};

template <int N> __device__ float energy(float *out, int i) {
  Particle<N> particle{{out[i], 1, 2}, {3, 4, out[i + 1]}, N, i};
  float sum = 0;
  for (int axis = 0; axis < 3; axis++) {
    float speed = particle.speed[axis], place = particle.position[axis];
    sum += speed * speed + place;
  }
  if constexpr (N > 0) sum += energy<N - 1>(out, i);
  return sum;
}
}  // namespace

extern "C" __global__ void kernel_0000(float *out) {
  out[threadIdx.x] = energy<60>(out, threadIdx.x);
}
