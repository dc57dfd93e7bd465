// Counts failed expectations, so that one run reports them all.
#pragma once
#include "check.h"
#include <cstdint>
#include <cstring>
#include <vector>

using i8 = int8_t; using i16 = int16_t; using i32 = int32_t; using i64 = long long;
using u8 = uint8_t; using u16 = uint16_t; using u32 = uint32_t; using u64 = unsigned long long;
template <class T, int N> using vec = T __attribute__((ext_vector_type(N)));

static int failures;
#define EXPECT(...) expect(bool(__VA_ARGS__), __LINE__, #__VA_ARGS__)
inline bool expect(bool holds, int line, const char *text) {
  if (!holds && failures++ < 60) std::printf("line %d: %s\n", line, text);
  return holds;
}

// Zeroed memory that both sides can reach.
template <class T> T *managed(size_t count) {
  T *values;
  OK(hipMallocManaged(&values, count * sizeof(T)));
  std::memset((void *)values, 0, count * sizeof(T));
  return values;
}

template <class To, class From> __host__ __device__ To as(From from) {
  static_assert(sizeof(To) == sizeof(From), "");
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}
