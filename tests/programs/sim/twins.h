// Evaluates an expression of `a`, `b` and `c` on the device and on the host, and compares.
#pragma once
#include "expect.h"
#include <cmath>
#include <random>
#include <type_traits>

constexpr int SAMPLES = 1024;
static std::mt19937_64 random_bits(1);

// Random bits, or a value at which something is likely to go wrong.
template <class T> struct Any {
  static T draw() {
    u64 bits = random_bits(), pick = random_bits();
    if (std::is_integral<T>::value) {
      u64 edge = (1ull << bits % (8 * sizeof(T))) - (pick >> 8 & 1);
      u64 size = pick % 3 == 0 ? edge : pick % 3 == 1 ? bits : bits >> (pick >> 16) % 64;
      return T(pick >> 9 & 1 ? size : -size);
    }
    const double edges[] = {0, 0.5, 1, 1.5, 2.5, 65504, 1e-40, 1e-310, 3e38, 1e308, INFINITY, NAN};
    T value;
    std::memcpy(&value, &bits, sizeof value);
    if (pick % 3 == 0 && value == value) return value;
    double size = pick % 3 == 1 ? edges[bits % 12] : std::ldexp(double(bits), (pick >> 16) % 30 - 76);
    return T(pick >> 9 & 1 ? size : -size);
  }
};
template <class T, int N> struct Any<vec<T, N>> {
  static vec<T, N> draw() {
    vec<T, N> values;
    for (int n = 0; n < N; n++) values[n] = Any<T>::draw();
    return values;
  }
};

// Results may differ in which NaN they are, and in nothing else.
template <class T> bool agree(T a, T b) { return !std::memcmp(&a, &b, sizeof a) || (a != a && b != b); }
template <class T, int N> bool agree(vec<T, N> a, vec<T, N> b) {
  for (int n = 0; n < N; n++)
    if (!agree<T>(a[n], b[n])) return false;
  return true;
}

// In the second half of the results all lanes computed the same, so the scalar unit had the work.
template <class T, class R, class F>
__global__ void evaluate(const T *__restrict__ in, R *__restrict__ out, F f) {
  int i = blockIdx.x * 64 + threadIdx.x;
  out[i] = f(in[3 * i], in[3 * i + 1], in[3 * i + 2]);
#ifdef __OPTIMIZE__
#pragma nounroll
  for (int j = blockIdx.x * 64; j < blockIdx.x * 64 + 64; j++)
    out[SAMPLES + j] = f(in[3 * j], in[3 * j + 1], in[3 * j + 2]);
#else
  out[SAMPLES + i] = out[i];
#endif
}

inline void show(const char *name, const void *value, int size) {
  std::printf(" %s=0x", name);
  while (size--) std::printf("%02x", static_cast<const u8 *>(value)[size]);
}

template <class T, class F, class G> void twins(int line, const char *text, F device, G host) {
  using R = decltype(host(T(), T(), T()));
  T *in = managed<T>(3 * SAMPLES);
  R *out = managed<R>(2 * SAMPLES);
  for (int i = 0; i < 3 * SAMPLES; i++) in[i] = Any<T>::draw();
  evaluate<<<SAMPLES / 64, 64>>>(in, out, device);
  OK(hipDeviceSynchronize());
  for (int i = 0; i < 2 * SAMPLES; i++) {
    T *x = in + i % SAMPLES * 3;
    R wanted = host(x[0], x[1], x[2]);
    if (expect(agree(out[i], wanted), line, text)) continue;
    show("a", x, sizeof(T)), show("b", x + 1, sizeof(T)), show("c", x + 2, sizeof(T));
    show("got", out + i, sizeof(R)), show("wanted", &wanted, sizeof(R)), std::puts("");
    break;
  }
}

#define SAME(T, ...) \
  twins<T>(__LINE__, #__VA_ARGS__, [] __device__(T a, T b, T c) { return __VA_ARGS__; }, \
           [](T a, T b, T c) { return __VA_ARGS__; })
// For what only the device has: the host works it out another way.
#define LIKE(T, DEVICE, ...) \
  twins<T>(__LINE__, #DEVICE, [] __device__(T a, T b, T c) { return DEVICE; }, \
           [](T a, T b, T c) { return __VA_ARGS__; })
