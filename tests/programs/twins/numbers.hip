// Scalars of every width, halves and vectors.
#include "twin.h"
typedef float Quad __attribute__((ext_vector_type(4)));
typedef short Shorts __attribute__((ext_vector_type(2)));
struct Packed { signed char a; unsigned char b; short c; };
struct Wide { double d; float f; bool ok; long l; };
CALLED int narrow(signed char tiny, unsigned short small, bool flag, Packed packed) {
  short product = tiny * packed.c;
  unsigned char wrapped = small + packed.b;
  bool both = flag && product < -20;
  return both ? product + wrapped : packed.a - wrapped;
}
CALLED double mix(Wide wide, float2 pair, Quad quad) {
  Quad doubled = quad + quad;
  float across = doubled.x + doubled.w * pair.y;
  double scaled = wide.d * across;
  return wide.ok ? scaled + wide.l : scaled - wide.f + pair.x;
}
CALLED long widen(int t, const int *in) {
  long negative = -in[t];
  unsigned long big = (unsigned long)in[t + 1] << 33 | t;
  long next = big + 5;
  int low = big;
  unsigned high = big >> 32;
  const int *cursor = in + t;
  const int *after = cursor + 2;
  int minus = t - 70;
  long extended = minus;
  int halved = minus / 2;
  int shifted = minus >> 1;
  unsigned logical = unsigned(minus) >> 3;
  __int128 huge = (__int128)big * negative * 1024;
  return negative + (big ^ *after) + long(huge >> 40) + *cursor;
}
CALLED long work(int t, const int *in) {
  const double third = 0.375;
  const float fixed = -2.5f;
  const long constant = -(1L << 40);
  signed char tiny = -in[t];
  unsigned short small = 65000 + in[t];
  char letter = 'a' + t % 26;
  bool flag = in[t] & 2;
  bool uniform = in[0] > 0;
  Packed packed = {tiny, (unsigned char)(200 + t), short(in[t + 3])};
  Shorts shorts = {short(in[t]), short(-t)};
  shorts += shorts;
  int3 triple = make_int3(t, in[t], -t);
  float2 pair = make_float2(t + 0.5f, in[1]);
  Quad quad = {float(t), 1, fixed, float(in[t])};
  Wide wide = {t * third, fixed, flag, constant + t};
  long sum = narrow(tiny, small, flag, packed);
  if (uniform)
    sum += mix(wide, pair, quad);
  sum += widen(t, in);
  return sum + letter + shorts.x * shorts.y + triple.y * triple.z + flag;
}
