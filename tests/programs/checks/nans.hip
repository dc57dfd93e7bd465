// NaNs and infinities from finite numbers, as in bugs.hip. The cases named ok_* make none that count.
#include "cases.h"

// Thread 5 gets the odd value, and the others 1.
template <class Real> Real *values(Real odd) {
  Real host[32], *all = fresh<Real>(64);
  for (int at = 0; at < 32; at++) host[at] = at == 5 ? odd : 1;
  OK(hipMemcpy(all, host, sizeof host, hipMemcpyHostToDevice));
  return all;
}
#define FORMULA(name, Real, odd, ...) \
  __global__ void name(Real *all) { Real x = all[T]; Real y = __VA_ARGS__; all[32 + T] = y + 1; } \
  CASE(name, name<<<1, 32>>>(values<Real>(odd)))

FORMULA(zero_by_zero, float, 0, x / fabsf(x)) // zero_by_zero
FORMULA(by_zero, double, 0, 3 / x) // by_zero
FORMULA(overflow, float, 1e30f, x * x) // overflow
FORMULA(negative_root, float, -4, sqrtf(x)) // negative_root
FORMULA(log_of_zero, float, 0, logf(x)) // log_of_zero
FORMULA(large_exp, float, 200, expf(x)) // large_exp
FORMULA(double_log, double, -1, log(x)) // double_log
FORMULA(narrowed, double, 1e300, float(x)) // narrowed
FORMULA(ok_passed_on, float, NAN, logf(x) * 2 + expf(x))
FORMULA(ok_given_infinity, float, INFINITY, x * 2)
FORMULA(ok_mask, float, 0, x > 0 ? x : -INFINITY)
FORMULA(ok_tiny_divisor, float, 1e-42f, 1e-40f / x)
FORMULA(ok_zero_numerator, double, 0, x / (x + 3))
FORMULA(ok_root_of_zero, double, 0, sqrt(x) + cbrt(x) + hypot(x, x))
FORMULA(ok_saturated, float, 300, tanhf(x) + atanf(x * 1e30f) + erff(x) + expf(-x))
FORMULA(ok_powers, float, 0, powf(x, 2.5f) + atan2f(x, x) + sinf(x) + log1pf(x))
FORMULA(ok_guarded, float, 0, x != 0 ? 1 / x : 0)
