// Shared by the programs of scripts/bench-sim: times a kernel and the same loops on the host.
#pragma once
#include "../check.h"
#include <chrono>
#include <cmath>
#include <vector>

// The shortest of three runs, in seconds.
template <class Work> double seconds(Work work) {
  double best = INFINITY;
  for (int run = 0; run < 3; run++) {
    auto start = std::chrono::steady_clock::now();
    work();
    best = std::fmin(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

template <class T> T *on_device(const std::vector<T> &values) {
  T *copy;
  OK(hipMalloc(&copy, values.size() * sizeof(T)));
  OK(hipMemcpy(copy, values.data(), values.size() * sizeof(T), hipMemcpyHostToDevice));
  return copy;
}

// `launch` fills `got` on the device and `loops` fills `want`. Prints both times, and passes if
// no result is further off than `tolerance`, relatively.
template <class T, class Launch, class Loops>
int race(const T *got, std::vector<T> &want, double tolerance, Launch launch, Loops loops) {
  double device = seconds([&] { launch(); OK(hipDeviceSynchronize()); }), host = seconds(loops);
  std::vector<T> copy(want.size());
  OK(hipMemcpy(copy.data(), got, want.size() * sizeof(T), hipMemcpyDeviceToHost));
  bool good = true;
  for (size_t i = 0; i < want.size(); i++) good &= std::fabs(copy[i] - want[i]) <= tolerance * std::fabs(want[i]);
  std::printf("seconds %f %f\n", device, host);
  return verdict(good);
}
