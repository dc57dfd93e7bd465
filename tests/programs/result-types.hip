// A function for each kind of result. nvcc gets those that CUDA has.
#include "check.h"
struct Mixed { int id; double weight; };
struct Flipped { double weight; int id; };
struct Narrow { char tag; short count; char mark; float part; };
struct Holes { int first; double middle; int last; };
struct Primed { int first = 0; double middle = 0; int last = 0; };
struct Nested { Flipped inner; int after; };
struct Flags { unsigned low : 3; int high : 11; double rest; };
struct Text { char letters[13]; };
struct Long { char letters[40]; };
struct Dozen { int items[12]; };
struct Big { int items[20]; };
struct Base { float x; };
struct Derived : Base { float y; long z; };
struct __attribute__((packed)) Packed { char tag; int count; double weight; };
struct Wide { __int128 number; };
union Either { double real; int halves[3]; };
struct Counted { int n; __device__ Counted(int n) : n(n) {} __device__ Counted(const Counted &o) : n(o.n + 1) {} };
// `used` keeps the optimizer from removing the members that it can do without.
#define GET(type, name, ...) __device__ __attribute__((noinline, used)) type get_##name(int t) { return __VA_ARGS__; }
GET(Mixed, mixed, {t, 0.5})
GET(Flipped, flipped, {t + 0.25, -t})
GET(Narrow, narrow, {char('a' + t), short(-t), 'z', 1.5f})
GET(Holes, holes, {t, 2.5, -t})
GET(Primed, primed, {t, 2.5, -t})
GET(Nested, nested, {{t + 0.5, t}, -t})
GET(Flags, flags, {unsigned(t), -100 * t, 0.75})
GET(Text, text, {{char('a' + t), 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i', 'j', 'k', 'l'}})
GET(Long, long, {{char('a' + t), 'b', 'c', 'd', 'e'}})
GET(Dozen, dozen, {{t, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, -t}})
GET(Big, big, {{t, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, -t}})
GET(Big, handed_on, get_big(t + 1))
GET(Derived, derived, {{t + 0.5f}, 2, -t})
GET(Packed, packed, {'p', t, 0.5})
GET(Either, either, {t + 0.5})
GET(char4, char4, make_char4(t, 2, 3, 4))
GET(__int128, int128, (__int128(1) << 100) + t)
GET(Wide, wide, {-(__int128(1) << 100) - t})
#ifndef __NVCC__
template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));
typedef Vector<signed char, 8> Bytes;
typedef Vector<short, 3> Shorts;
typedef Vector<_Float16, 4> Halves;
typedef Vector<double, 4> Doubles;
struct Wrapped { Vector<unsigned char, 4> bytes; };
struct Scaled { _Float16 low, high; float scale; int count; };
GET(Bytes, bytes, {(signed char)t, 2, 3, 4, 5, 6, 7, -8})
GET(Wrapped, wrapped, {{(unsigned char)t, 2, 3, 4}})
GET(Shorts, shorts, {short(t), -2, 3})
GET(Halves, halves, {_Float16(t), -2.5, 3, 4})
GET(Doubles, doubles, {t + 0.5, 2, 3, 4})
GET(_Float16, half, _Float16(t - 0.5f))
GET(Scaled, scaled, {_Float16(t), -2.5, 0.25f, -t})
GET(_Complex double, complex, {t + 0.5, -2.0})
GET(Counted, counted, Counted(t))
#endif
__device__ __attribute__((noinline)) Holes all_used(int t) { return {t + 1, t + 0.5, -t}; }
__device__ __attribute__((noinline)) Holes one_used(int t) { return {t + 1, t + 0.5, -t}; }
template <class T> __device__ __attribute__((noinline)) void keep(volatile char *out, const T &value) {
  for (unsigned k = 0; k < sizeof value; k++) out[k] = ((const char *)&value)[k];
}
#define USE(name) keep(out, get_##name(t))
__device__ __attribute__((noinline)) void structs(volatile char *out, int t) {
  USE(mixed); USE(flipped); USE(narrow); USE(holes); USE(primed); USE(nested); USE(flags);
  USE(text); USE(long); USE(dozen); USE(handed_on);
}
__device__ __attribute__((noinline)) Mixed by_pointer_low(int t) { return {t, -1}; }
__device__ __attribute__((noinline)) Mixed by_pointer_high(int t) { return {t, 1}; }
__device__ Mixed (*choices[2])(int) = {by_pointer_low, by_pointer_high};
__global__ void results(char *all, int choice) {
  int t = threadIdx.x;
  volatile char *out = all + 128 * t;
  structs(out, t);
  USE(big); USE(derived); USE(packed); USE(either); USE(char4); USE(int128); USE(wide);
  keep(out, choices[choice](t));
#ifndef __NVCC__
  USE(bytes); USE(wrapped); USE(shorts); USE(halves); USE(doubles); USE(half); USE(scaled);
  USE(complex); USE(counted);
  Holes holes = all_used(t);
  out[0] = holes.first + holes.middle + holes.last + one_used(t).last;
#endif
}
int main() {
  char *all;
  OK(hipMalloc(&all, 128 * 8));
  results<<<1, 8>>>(all, 1);
  OK(hipDeviceSynchronize());
}
