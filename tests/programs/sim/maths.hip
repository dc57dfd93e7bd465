// The device's maths library against the host's, which works in long double.
#include "expect.h"
#include <cmath>
#include <limits>
#include <random>

using real = long double;
constexpr int SAMPLES = 256;
const real PI = acosl(-1);

template <class T, class F> __global__ void evaluate(T *x, T *y, T *out, F f) {
  out[threadIdx.x] = f(x[threadIdx.x], y[threadIdx.x]);
}

// A result may be off by so many units in the last place of itself, or of `floor` if that is more.
struct Test { int line; const char *text; double low, high, units, floor; };

template <class T, class F> void compare(Test test, F device, real (*host)(real, real)) {
  using limits = std::numeric_limits<T>;
  std::mt19937_64 bits(test.line);
  std::uniform_real_distribution<double> within(test.low, test.high);
  T *x = managed<T>(SAMPLES), *y = managed<T>(SAMPLES), *out = managed<T>(SAMPLES);
  for (int i = 0; i < SAMPLES; i++) {
    x[i] = within(bits), y[i] = within(bits);
    if (i % 2 && test.low <= 0) x[i] = std::ldexp(x[i], -int(bits() % 40));
  }
  evaluate<<<1, SAMPLES>>>(x, y, out, device);
  OK(hipDeviceSynchronize());
  for (int i = 0; i < SAMPLES; i++) {
    real wanted = host(x[i], y[i]), size = fmaxl(fabsl(wanted), test.floor);
    real slack = test.units * fmaxl(size * limits::epsilon(), limits::denorm_min());
    bool is_near = out[i] == T(wanted) || fabsl(out[i] - wanted) <= slack;
    if (expect(is_near || (out[i] != out[i] && wanted != wanted), test.line, test.text)) continue;
    std::printf(" f%zu x=%.17g y=%.17g: %.17g, not %.17Lg\n", 8 * sizeof(T), x[i], y[i], out[i], wanted);
    break;
  }
}

#define ONE(T, DEVICE, HOST, ...) \
  compare<T>({__LINE__, #DEVICE, __VA_ARGS__}, [] __device__(T x, T y) -> T { return DEVICE; }, \
             [](real x, real y) -> real { return HOST; })
#define AS(NAME, ARGUMENTS, HOST, ...) \
  ONE(float, NAME##f ARGUMENTS, HOST, __VA_ARGS__), ONE(double, NAME ARGUMENTS, HOST, __VA_ARGS__)
#define UNARY(NAME, ...) AS(NAME, (x), NAME##l(x), __VA_ARGS__)
#define BINARY(NAME, ...) AS(NAME, (x, y), NAME##l(x, y), __VA_ARGS__)

// Where a rising function takes this value.
real inverse(real (*f)(real), real value) {
  real low = -30, high = 30;
  for (int step = 0; step < 140; step++) (f((low + high) / 2) < value ? low : high) = (low + high) / 2;
  return low;
}
real normal(real x) { return erfcl(-x / sqrtl(2)) / 2; }
real bessel_i(int order, real x) {
  real term = order ? x / 2 : 1, sum = 0;
  for (int k = 1; k < 99; k++) sum += term, term *= x * x / 4 / k / (k + order);
  return sum;
}

int main() {
  UNARY(sin, -10, 10, 2); UNARY(cos, -10, 10, 2); UNARY(tan, -10, 10, 3);
  UNARY(sin, -1e30, 1e30, 2); ONE(double, cos(x), cosl(x), -1e305, 1e305, 2);
  UNARY(asin, -1.1, 1.1, 3); UNARY(acos, -1.1, 1.1, 3); UNARY(atan, -99, 99, 3);
  UNARY(sinh, -99, 99, 3); UNARY(cosh, -99, 99, 3); UNARY(tanh, -20, 20, 3);
  UNARY(asinh, -1e9, 1e9, 3); UNARY(acosh, 0.5, 99, 3); UNARY(atanh, -1, 1, 3);
  UNARY(exp, -110, 110, 2); UNARY(exp2, -160, 160, 2); UNARY(exp10, -50, 50, 2);
  ONE(double, exp(x), expl(x), -760, 760, 2); UNARY(expm1, -20, 20, 3);
  UNARY(log, -1, 1e3, 3); UNARY(log2, 0, 1e-30, 3); UNARY(log10, 0, 1e30, 3); UNARY(log1p, -1, 9, 3);
  UNARY(sqrt, 0, 1e-30, 1); UNARY(sqrt, -1, 1e3, 1); UNARY(cbrt, -1e9, 1e9, 2);
  UNARY(erf, -5, 5, 4); UNARY(erfc, -5, 9, 8); UNARY(tgamma, -9, 30, 16); UNARY(lgamma, 0, 99, 8, 1);
  UNARY(j0, 0, 50, 8, 1); UNARY(j1, 0, 50, 8, 1); UNARY(y0, 0, 50, 8, 1); UNARY(y1, 0, 50, 8, 1);
  UNARY(lround, -1e9, 1e9, 0); UNARY(llrint, -1e9, 1e9, 0); UNARY(ilogb, -1e9, 1e9, 0);
  BINARY(pow, -1, 25, 3); BINARY(atan2, -9, 9, 3); BINARY(hypot, -1e30, 1e30, 2);
  AS(jn, (2, x), jnl(2, x), 3, 50, 16, 1); AS(yn, (2, x), ynl(2, x), 3, 50, 16, 1);
  AS(pow, (x, int(y)), powl(x, int(y)), -9, 9, 8);
  AS(rsqrt, (x), 1 / sqrtl(x), 0, 1e3, 2); AS(rcbrt, (x), 1 / cbrtl(x), -9, 9, 2);
  AS(rhypot, (x, y), 1 / hypotl(x, y), -9, 9, 3);
  AS(norm3d, (x, y, 2), sqrtl(x * x + y * y + 4), -9, 9, 3);
  AS(sinpi, (x), sinl(PI * x), -9, 9, 2, 0.1); AS(cospi, (x), cosl(PI * x), -9, 9, 2, 0.1);
  AS(erfinv, (x), inverse(erfl, x), -0.99, 0.99, 8);
  AS(erfcinv, (x), inverse(erfl, 1 - x), 0.01, 1.99, 8, 1);
  AS(erfcx, (x), expl(x * x) * erfcl(x), -3, 9, 8);
  AS(normcdf, (x), normal(x), -5, 5, 8); AS(normcdfinv, (x), inverse(normal, x), 0.01, 0.99, 8, 1);
  AS(cyl_bessel_i0, (x), bessel_i(0, x), 0, 20, 8); AS(cyl_bessel_i1, (x), bessel_i(1, x), 0, 20, 8);
  ONE(float, (sincosf(x, &x, &y), x - 2 * y), sinl(x) - 2 * cosl(x), -9, 9, 4, 1);
  ONE(double, (sincos(x, &x, &y), x - 2 * y), sinl(x) - 2 * cosl(x), -9, 9, 4, 1);
  ONE(double, modf(x, &y), x - truncl(x), -9, 9, 0);
  ONE(float, __sinf(x) + __cosf(y), sinl(x) + cosl(y), -3, 3, 8, 1);
  ONE(float, __expf(x), expl(x), -9, 9, 16); ONE(float, __logf(x), logl(x), 0, 9, 4, 1);
  ONE(float, __powf(x, y), powl(x, y), 1, 4, 16); ONE(float, __fdividef(x, y), x / y, -9, 9, 3);
  return verdict(!failures);
}
