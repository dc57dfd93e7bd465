// Objects that are passed, returned and named by way of a hidden pointer.
#include "twin.h"
#pragma clang diagnostic ignored "-Wc++17-extensions"
struct Two { int first, second; };
struct Nested { Two head, tail; };
struct Large { long items[10]; };
struct Tracked {
  int copies, value;
  BOTH Tracked(int value) : copies(0), value(value) {}
  BOTH Tracked(const Tracked &other) : copies(other.copies + 1), value(other.value) {}
};
CALLED Large fill(int start) {
  Large made;
  for (int k = 0; k < 10; k++)
    made.items[k] = start + k;
  return made;
}
CALLED Tracked track(int value) {
  Tracked made(value);
  made.value *= 3;
  return made;
}
CALLED long consume(Large large, Tracked tracked, int index) {
  long picked = large.items[index];
  return picked + tracked.copies + tracked.value;
}
CALLED int bind(const Nested &nested, Two two) {
  const auto &[head, tail] = nested;
  auto [first, second] = two;
  int product = head.second * first;
  return product + tail.first * second;
}
CALLED float4 scale(float4 vector, double2 factors) {
  float4 scaled = vector * float(factors.x);
  scaled.w += factors.y;
  return scaled;
}
CALLED long work(int t, const int *in) {
  Large large = fill(in[t]);
  Tracked tracked = track(t);
  long total = consume(large, tracked, t % 10);
  total += bind(*(const Nested *)(in + t), Two{t, in[3]});
  float4 loaded = make_float4(in[0], in[1], in[2], in[t]);
  float4 result = scale(loaded, make_double2(t, 0.5));
  return total + long(result.y + result.w + loaded.w);
}
