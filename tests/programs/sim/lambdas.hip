// A small parallel-for library with capturing lambdas: an FFT, and a Monte Carlo integral.
#include "check.h"
#include <complex>
#include <hip/hip_complex.h>

template <class Body> __global__ void run(size_t count, Body body) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) body(i);
}
template <class Body> void for_each(size_t count, Body body) {
  hipLaunchKernelGGL(HIP_KERNEL_NAME(run<Body>), dim3(3), dim3(50), 0, 0, count, body);
  OK(hipGetLastError());
}

struct Disc {
  float2 centre;
  float radius;
  bool is_hole;
  auto tester() const {
    return [*this] __host__ __device__(float2 at) {
      float2 offset = at - centre;
      return (hypotf(offset.x, offset.y) < radius) != is_hole;
    };
  }
};

int main() {
  constexpr int BITS = 9, N = 1 << BITS;
  hipDoubleComplex *signal;
  unsigned long long *inside;
  OK(hipMallocManaged(&signal, N * sizeof *signal));
  OK(hipHostMalloc(&inside, sizeof *inside));
  auto sample = [] __host__ __device__(auto n) { return exp(-0.01 * n) * cos(0.3 * n) + n % 5; };
  for_each(N, [=] __device__(size_t i) { signal[__brev(i) >> (32 - BITS)] = make_hipDoubleComplex(sample(int(i)), 0); });
  for (int half = 1; half < N; half *= 2)
    for_each(N / 2, [=] __device__(size_t i) {
      size_t k = i % half;
      auto &low = signal[2 * i - k], &high = signal[2 * i - k + half];
      hipDoubleComplex turn;
      sincospi(-double(k) / half, &turn.y, &turn.x);
      [&, product = hipCmul(turn, high)] { high = hipCsub(low, product), low = hipCadd(low, product); }();
    });
  *inside = 0;
  for_each(400, [inside, test = Disc{{0.5f, 0.5f}, 0.5f, false}.tester()] __device__(size_t i) {
    auto uniform = [state = 0x9e3779b97f4a7c15ull * (i + 1)]() mutable {
      state ^= state << 13, state ^= state >> 7, state ^= state << 17;
      return (state >> 40) * 0x1p-24f;
    };
    unsigned hits = 0;
    for (int n = 0; n < 100; n++) hits += test({uniform(), uniform()});
    atomicAdd_system(inside, (unsigned long long)hits);
  });
  OK(hipDeviceSynchronize());
  double error = 0;
  for (int k = 0; k < N; k++) {
    std::complex<double> sum;
    for (int n = 0; n < N; n++) sum += sample(n) * std::polar(1.0, -2 * M_PI * (k * n % N) / N);
    error += std::abs(sum - std::complex<double>(signal[k].x, signal[k].y));
  }
  return verdict(error < 1e-8 && std::abs(*inside / 10000.0 - M_PI) < 0.04);
}
