// Shared by the programs of scripts/bench/sim: times a kernel and the same loops on the host.
#pragma once
#include "../check.h"
#include <chrono>
#include <cmath>
#include <csignal>
#include <sched.h>
#include <unistd.h>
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

// The same while another process does the same work, or 0 unless there are exactly two cores.
template <class Work> double seconds_with_rival(Work work) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) != 2) return 0;
  pid_t parent = getpid(), rival = fork();
  if (rival < 0) return 0;
  if (rival == 0) {
    while (getppid() == parent) work();
    _exit(0);
  }
  double best = seconds(work);
  kill(rival, SIGKILL);
  return best;
}

template <class T> T *on_device(const std::vector<T> &values) {
  T *copy;
  OK(hipMalloc(&copy, values.size() * sizeof(T)));
  OK(hipMemcpy(copy, values.data(), values.size() * sizeof(T), hipMemcpyHostToDevice));
  return copy;
}

// `launch` fills `got` on the device and `loops` fills `want`. Prints the times, and passes if
// no result is further off than `tolerance`, relatively.
template <class T, class Launch, class Loops>
int race(const T *got, std::vector<T> &want, double tolerance, Launch launch, Loops loops) {
  double device = seconds([&] { launch(); OK(hipDeviceSynchronize()); }), host = seconds(loops);
  std::vector<T> copy(want.size());
  OK(hipMemcpy(copy.data(), got, want.size() * sizeof(T), hipMemcpyDeviceToHost));
  bool good = true;
  for (size_t i = 0; i < want.size(); i++) good &= std::fabs(copy[i] - want[i]) <= tolerance * std::fabs(want[i]);
  std::printf("seconds %f %f %f\n", device, host, seconds_with_rival(loops));
  return verdict(good);
}
