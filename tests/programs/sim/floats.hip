// The operations on f16, f32 and f64 that have one right answer, and conversions among them.
#include "twins.h"
#pragma clang fp contract(off)
#if __clang_major__ >= 22
// Debian's maths library reads this, which later compilers no longer supply.
extern "C" __constant__ __attribute__((used)) const bool __oclc_daz_opt = false;
#endif
#define BOTH __host__ __device__
template <class T> BOTH u32 order(T a, T b) {
  return (a < b) | (a <= b) << 1 | (a == b) << 2 | (a != b) << 3 | !(a >= b) << 4 | (a > b) << 5 |
         __builtin_isunordered(a, b) << 6 | __builtin_islessgreater(a, b) << 7 |
         __builtin_isinf(a) << 8 | __builtin_isnormal(a) << 9 | __builtin_isfinite(b) << 10;
}
// Zero where the conversion would be undefined.
template <class I, class T> BOTH I integer(T a) {
  T limit = T(u64(1) << (8 * sizeof(I) - 1)) * (I(-1) < 0 ? 1 : 2);
  return a < limit && a > (I(-1) < 0 ? -limit : -1) ? I(a) : 0;
}
template <class T> void family() {
  using namespace std;
  using many = vec<T, 8>;
  using integers = vec<u64, 8>;
  SAME(T, many{a + b, a - b, -a * fabs(b), a / b, 1 / a, fma(a, b, -c), a * T(0.5) + 3, -fabs(a)});
  SAME(T, many{floor(a), ceil(a), trunc(a), rint(a), round(a), copysign(a, b), fdim(a, b), nextafter(a, b)});
  SAME(T, many{fmin(a, b) + 0, fmax(a, b) + 0, fmin(fmin(a, b), c) + 0, fmax(fmax(a, b), c) + 0,
               fmin(fmax(a, T(0)), T(1)) + 0, fmin(fmax(a, T(2)), T(4)), fmod(a, b), remainder(a, b)});
  SAME(T, ldexp(a, integer<i16>(b) % 2200) + logb(c));
  SAME(T, [](T a) { int power; T part = frexp(a, &power); return isfinite(a) ? part + power : 0; }(a));
  SAME(T, order(a, b));
  SAME(T, integers{u64(integer<i8>(a)), integer<u8>(a), u64(integer<i16>(a)), integer<u16>(a),
                   u64(integer<i32>(a)), integer<u32>(a), u64(integer<i64>(a)), integer<u64>(a)});
  SAME(u64, many{T(a), T(i64(a)), T(u32(a)), T(i32(a)), T(i16(a)), T(u8(a >> 8)), T(u8(a >> 24)), T(i8(a))});
}

// Rounds to the nearest f16, with no help from the compiler's run-time library.
float to_half(double value) {
  if (!std::isfinite(value) || value == 0) return value;
  int unit = std::max(std::ilogb(value), -14) - 10;
  double rounded = std::ldexp(std::rint(std::ldexp(value, -unit)), unit);
  return std::fabs(rounded) > 65504 ? std::copysign(INFINITY, value) : rounded;
}
using f16 = _Float16;
using pair = vec<float, 2>;
using halves = vec<f16, 2>;
__device__ halves narrow(pair a) { return __builtin_convertvector(a, halves); }
__device__ pair widen(halves a) { return __builtin_convertvector(a, pair); }
extern "C" __device__ halves __ocml_fma_2f16(halves, halves, halves);
#define H(a) double(to_half(a))
#define HALF(DEVICE, ...) \
  LIKE(float, ([](f16 a, f16 b, f16 c) { return float(f16(DEVICE)); }(a, b, c)), \
       [](double a, double b, double c) { return to_half(__VA_ARGS__); }(H(a), H(b), H(c)))

int main() {
  family<float>(), family<double>();
  SAME(double, sqrt(a));
  SAME(double, float(a) + double(float(b)));
  SAME(pair, (a + b.yx) * -c.xx - a * 2);
  LIKE(pair, (pair{fmaf(a.x, b.y, c.x), fmaf(a.y, b.y, 1)}), pair{fmaf(a.x, b.y, c.x), fmaf(a.y, b.y, 1)});
  LIKE(float, __float2int_rd(fabsf(a) < 1e9f ? a : 0), int(std::floor(fabsf(a) < 1e9f ? a : 0)));
  LIKE(float, __saturatef(a == a ? a : 0) + 0, std::fmin(std::fmax(a, 0.f), 1.f) + 0);
  HALF(a, a);
  HALF(a + b, a + b);
  HALF(-a - __builtin_fabsf16(b), -a - fabs(b));
  HALF(a * b, a * b);
  HALF(a / b, a / b);
  HALF(__builtin_fmaf16(a, b, c), fma(a, b, c));
  HALF(__builtin_fminf16(a, __builtin_fmaxf16(b, c)) + f16(0), fmin(a, fmax(b, c)) + 0);
  HALF(__builtin_floorf16(a) + __builtin_rintf16(b), floor(a) + rint(b));
  HALF(__builtin_ceilf16(a) - __builtin_truncf16(b), ceil(a) - trunc(b));
  HALF(__builtin_sqrtf16(a), sqrt(a));
  HALF(order(a, b) & 0xff, order(a, b) & 0xff);
  HALF(fmaf(a, b, c), fmaf(a, b, c));
  HALF(a > f16(-999) && a < f16(999) ? i16(a) : 0, a > -999 && a < 999 ? i16(a) : 0);
  LIKE(u16, float(f16(a)) + float(f16(i16(b))), to_half(a) + to_half(i16(b)));
  LIKE(float, fmaf(f16(a), f16(b), c), fmaf(H(a), H(b), c));
  LIKE(pair, widen(narrow(a) * -narrow(b).yx + f16(2)),
       pair{to_half(H(H(a.x) * -H(b.y)) + 2), to_half(H(H(a.y) * -H(b.x)) + 2)});
  LIKE(pair, widen(__ocml_fma_2f16(narrow(a), narrow(b).xx, narrow(c))),
       pair{to_half(fma(H(a.x), H(b.x), H(c.x))), to_half(fma(H(a.y), H(b.x), H(c.y)))});
  return verdict(!failures);
}
