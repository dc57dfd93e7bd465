// Integer and bit operations of every width, on the vector unit and on the scalar unit.
#include "twins.h"
#define BOTH __host__ __device__
template <class T> BOTH T least(T a, T b) { return a < b ? a : b; }
template <class T> BOTH T most(T a, T b) { return a > b ? a : b; }
template <class T> BOTH u32 order(T a, T b) {
  return (a < b) | (a <= b) << 1 | (a == b) << 2 | (a != b) << 3 | (a >= b) << 4 | (a > b) << 5;
}
template <class T> BOTH vec<T, 16> basics(T a, T b, T c) {
  using U = typename std::make_unsigned<T>::type;
  using W = decltype(U() + 0u);
  int shift = U(b) % (8 * sizeof(T));
  T divisor = b == 0 || b == T(-1) ? 3 : b;
  return {T(W(a) + W(b)), T(W(a) - W(b)), T(W(a) * W(b) + W(c)), T(a / divisor), T(a % divisor),
          T(W(a) << shift), T(a >> shift), T((a & b) | (~a & c)), T(~(a ^ b)), T(order(a, b)),
          least(least(a, b), c), most(most(a, b), c), most(least(a, b), least(most(a, b), c)),
          T(a / 7), T(a % 10), T(a < 0 ? -W(a) : a)};
}
template <class T> BOTH vec<T, 4> overflows(T a, T b) {
  T sum, difference, product;
  T flags = __builtin_add_overflow(a, b, &sum) | __builtin_sub_overflow(a, b, &difference) << 1 |
            __builtin_mul_overflow(a, b, &product) << 2;
  return {sum, difference, product, flags};
}
template <class T> void family() {
  SAME(T, basics(a, b, c));
  SAME(T, overflows(a, b));
}
template <class T> i64 dot(u32 a, u32 b) {
  i64 sum = 0;
  for (int low = 0; low < 32; low += 8 * sizeof(T)) sum += i64(T(a >> low)) * T(b >> low);
  return sum;
}
u32 byte_differences(u32 a, u32 b) {
  u32 sum = 0;
  for (int low = 0; low < 32; low += 8) sum += std::abs(u8(a >> low) - u8(b >> low));
  return sum;
}
u32 permute(u32 a, u32 b, u32 picks) {
  u32 bytes = 0;
  for (int n = 0; n < 4; n++) bytes |= u32(u8((u64(a) << 32 | b) >> 8 * (picks >> 8 * n & 7))) << 8 * n;
  return bytes;
}
using u128 = unsigned __int128;
using bytes = vec<u8, 4>;
using shorts = vec<i16, 2>;
using ushorts = vec<u16, 4>;

#if __gfx1100__
__device__ i32 signed_dot4(i32 a, i32 b, i32 c) { return __builtin_amdgcn_sudot4(true, a, true, b, c, false); }
__device__ i32 clamped_dot2(i32 a, i32 b, i32 c) { return most<i64>(least<i64>(c + i64(i16(a) * i16(b)) + (a >> 16) * (b >> 16), INT32_MAX), INT32_MIN); }
#else
__device__ i32 signed_dot4(i32 a, i32 b, i32 c) { return __builtin_amdgcn_sdot4(a, b, c, false); }
__device__ i32 clamped_dot2(i32 a, i32 b, i32 c) { return __builtin_amdgcn_sdot2(as<vec<i16, 2>>(a), as<vec<i16, 2>>(b), c, true); }
#endif

int main() {
  family<i8>(), family<u8>(), family<i16>(), family<u16>();
  family<i32>(), family<u32>(), family<i64>(), family<u64>();
  SAME(u32, (a << 3) + b + ((a + c) << 5) + ((b << 7) | c) + ((a ^ b) + c) + (a | b | c));
  SAME(u32, (a >> 5 & 0x7ff) ^ (i32(b << 9) >> 20) ^ (((1u << (a & 31)) - 1) << (c & 31)));
  SAME(u32, (a & 0xff) * (b >> 24) + (c >> 8 & 0xff) * (a >> 16) + i8(b >> 8) * i16(c));
  SAME(u32, __builtin_rotateleft32(a, b) ^ __builtin_bswap32(c) ^ __builtin_bitreverse32(b));
  SAME(u64, __builtin_rotateright64(a, b) ^ __builtin_bswap64(c) ^ __builtin_bitreverse64(b));
  SAME(u32, __builtin_popcount(a) + 64 * (b ? __builtin_clz(b) : 32) + 4096 * __builtin_ffs(c));
  SAME(u64, __builtin_popcountll(a) + 128 * (b ? __builtin_clzll(b) : 64) + 16384 * __builtin_ffsll(c));
  SAME(i32, u64(i64(a) * b) + u64(u32(b)) * u32(c));
  SAME(u64, u64((u128(a) * b + (u128(c) << (a & 127))) >> (b & 127)));
  SAME(u32, (a & 0xffff) / ((b & 0xfff) + 1) + i16(a) % (u8(c) + 1));
  SAME(bytes, (a + b) * c - (a >> (b & 7)).wzyx);
  SAME(ushorts, (a + b.yxwz) * c - (a >> (b & 15)) + (c << (a & 15)));
  SAME(shorts, __builtin_elementwise_min(a, b) ^ __builtin_elementwise_max(b.yx, c) ^ a >> (c & 15));
  SAME(shorts, __builtin_elementwise_add_sat(a, b) ^ __builtin_elementwise_sub_sat(b, c));
  SAME(ushorts, __builtin_elementwise_add_sat(a, b) ^ __builtin_elementwise_sub_sat(b, c));
  SAME(i32, __builtin_elementwise_add_sat(a, b) ^ __builtin_elementwise_sub_sat(b, c));
  SAME(u32, __builtin_elementwise_add_sat(a, b) ^ __builtin_elementwise_sub_sat(b, c));
  LIKE(i32, __mulhi(a, b), i32(i64(a) * b >> 32));
  LIKE(u64, __umul64hi(a, b), u64(u128(a) * b >> 64));
  LIKE(u32, __mul24(a, b), i32(i64(i32(a << 8) >> 8) * (i32(b << 8) >> 8)));
  LIKE(u32, __umul24(a, b), (a & 0xffffff) * (b & 0xffffff));
  LIKE(u32, __usad(a, b, c), most(a, b) - least(a, b) + c);
  LIKE(u32, __funnelshift_r(a, b, c), u32((u64(b) << 32 | a) >> (c & 31)));
  LIKE(u32, __builtin_amdgcn_perm(a, b, c & 0x07070707), permute(a, b, c));
  LIKE(u32, __builtin_amdgcn_sad_u8(a, b, c), byte_differences(a, b) + c);
  LIKE(u32, __builtin_amdgcn_udot4(a, b, c, false), u32(dot<u8>(a, b) + c));
  LIKE(i32, signed_dot4(a, b, c), i32(dot<i8>(a, b) + c));
  LIKE(i32, clamped_dot2(a, b, c),
       i32(most<i64>(least<i64>(dot<i16>(a, b) + c, INT32_MAX), INT32_MIN)));
  return verdict(!failures);
}
