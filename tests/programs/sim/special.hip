// What only some targets have: matrix products, 8-bit floats, and RDNA's moves between lanes.
#include "waves.h"

#if __gfx942__
#define GFX942(...) __VA_ARGS__
#else
#define GFX942(...) 0
#endif
#if __gfx1100__
#define GFX11(...) __VA_ARGS__
#else
#define GFX11(...) 0
#endif
#if __AMDGCN_WAVEFRONT_SIZE == 32
#define WMMA(name) __builtin_amdgcn_wmma_##name##_w32
#else
#define WMMA(name) __builtin_amdgcn_wmma_##name##_w64
#endif
constexpr int SUMS = 256 / __AMDGCN_WAVEFRONT_SIZE;

// Small enough for every type of factor.
__host__ __device__ int left(int i, int k) { return (i * 3 + k * k) % 7 - 3; }
__host__ __device__ int right(int k, int j) { return (k * 5 + j) % 4; }
i64 product(int i, int j, int depth) { return sum(0, depth, [=](int k) { return left(i, k) * right(k, j); }); }

template <class T, int N, class F> __device__ vec<T, N> filled(F f) {
  vec<T, N> values;
  for (int n = 0; n < N; n++) values[n] = T(f(n));
  return values;
}
#define ROW(T, N, first) filled<T, N>([=](int k) { return left(l % 16, first + k); })
#define COLUMN(T, N, first) filled<T, N>([=](int k) { return right(first + k, l % 16); })
template <int N> __device__ vec<short, N> brains(vec<float, N> values) {
  return filled<short, N>([=](int n) { return as<u32>(float(values[n])) >> 16; });
}
template <bool IS_BF8> __device__ long bytes(vec<float, 8> f) {
  auto pack = [](float a, float b, float c, float d) -> u32 {
    return GFX942(IS_BF8 ? __builtin_amdgcn_cvt_pk_bf8_f32(c, d, __builtin_amdgcn_cvt_pk_bf8_f32(a, b, 0, false), true)
                         : __builtin_amdgcn_cvt_pk_fp8_f32(c, d, __builtin_amdgcn_cvt_pk_fp8_f32(a, b, 0, false), true));
  };
  return pack(f[0], f[1], f[2], f[3]) | long(pack(f[4], f[5], f[6], f[7])) << 32;
}

void gfx942() {
  GIVES(GFX942(__builtin_amdgcn_mfma_f32_16x16x16f16(ROW(_Float16, 4, l / 16 * 4), COLUMN(_Float16, 4, l / 16 * 4), vec<float, 4>(2), 0, 0, 0)[3]),
        2 + product(l / 16 * 4 + 3, l % 16, 16));
  GIVES(GFX942(__builtin_amdgcn_mfma_f32_16x16x8_xf32(ROW(float, 2, l / 16 * 2), COLUMN(float, 2, l / 16 * 2), vec<float, 4>(0), 0, 0, 0)[1]),
        product(l / 16 * 4 + 1, l % 16, 8));
  GIVES(GFX942(__builtin_amdgcn_mfma_i32_16x16x32_i8(as<long>(ROW(i8, 8, l / 16 * 8)), as<long>(COLUMN(i8, 8, l / 16 * 8)), vec<int, 4>(0), 0, 0, 0)[2]),
        product(l / 16 * 4 + 2, l % 16, 32));
  GIVES(GFX942(__builtin_amdgcn_mfma_f32_16x16x32_fp8_bf8(bytes<false>(ROW(float, 8, l / 16 * 8)), bytes<true>(COLUMN(float, 8, l / 16 * 8)), vec<float, 4>(0), 0, 0, 0)[0]),
        product(l / 16 * 4, l % 16, 32));
  GIVES(GFX942(4 * __builtin_amdgcn_cvt_f32_fp8((0xc0 + l % 8) << 16, 2) * 2), -8 - l % 8);
  GIVES(GFX942(4 * __builtin_amdgcn_cvt_pk_f32_bf8((0x40 + l % 4) << 24, true)[1]), 4 + l % 4);
}

void rdna() {
  GIVES(RDNA(__builtin_amdgcn_mov_dpp8(v, 0x053977)), value(t ^ 7));
  GIVES(RDNA(DPP(0x153, 15, 15, false)), value(t / 16 * 16 + 3));
  GIVES(RDNA(DPP(0x165, 15, 14, false)), l % 16 < 4 ? -1 : value(t ^ 5));
  GIVES(RDNA(int(__builtin_amdgcn_permlane16(-1, v, 0x89abcdef, 0x01234567, false, false))), value(t ^ 15));
  GIVES(RDNA(int(__builtin_amdgcn_permlanex16(-1, v, 0x76543210, 0xfedcba98, false, false))), value(t ^ 16));
  // A lane that sits out gives nothing, or zero.
  GIVES(l & 16 ? 5 : RDNA(int(__builtin_amdgcn_permlanex16(-1, v, 0, 0, false, false))), l & 16 ? 5 : -1);
  GIVES(l & 16 ? 5 : RDNA(int(__builtin_amdgcn_permlanex16(-1, v, 0, 0, false, true))), l & 16 ? 5 : 0);
}

void gfx11() {
  GIVES(GFX11(__builtin_amdgcn_permlane64(v)), value(lanes == 64 ? t ^ 32 : t));
  GIVES(GFX11(__builtin_amdgcn_sudot4(true, -v, false, 0x81020304, 9, false)), 9 + 4 * i8(-value(t)) - 3 - 2 - 129);
  GIVES(GFX11(__builtin_amdgcn_fdot2_f32_bf16(brains<2>(vec<float, 2>{3, -2}), brains<2>(vec<float, 2>{float(l), 8}), 1, false)), 3 * l - 15);
  GIVES(GFX11(__builtin_amdgcn_fdot2_f16_f16(vec<_Float16, 2>{3, -2}, vec<_Float16, 2>{_Float16(l), 8}, 1)), 3 * l - 15);
  GIVES(GFX11(WMMA(f32_16x16x16_f16)(ROW(_Float16, 16, 0), COLUMN(_Float16, 16, 0), vec<float, SUMS>(2))[3]),
        2 + product((3 * lanes + l) / 16, l % 16, 16));
  GIVES(GFX11(WMMA(f32_16x16x16_bf16)(brains<16>(ROW(float, 16, 0)), brains<16>(COLUMN(float, 16, 0)), vec<float, SUMS>(0))[0]),
        product(l / 16, l % 16, 16));
  GIVES(GFX11(WMMA(f16_16x16x16_f16)(ROW(_Float16, 16, 0), COLUMN(_Float16, 16, 0), filled<_Float16, 2 * SUMS>([](int n) { return n; }), true)[3]),
        3 + product((lanes + l) / 16, l % 16, 16));
  GIVES(GFX11(WMMA(i32_16x16x16_iu8)(true, as<vec<int, 4>>(ROW(i8, 16, 0)), false, as<vec<int, 4>>(COLUMN(i8, 16, 0)), vec<int, SUMS>(0), false)[2]),
        product((2 * lanes + l) / 16, l % 16, 16));
#if __gfx1100__ && __AMDGCN_WAVEFRONT_SIZE == 32
#define SWAPPED [=] { int a, b; asm volatile("v_mov_b32 v40, %2\n v_mov_b32 v41, 1\n" \
    "v_dual_mov_b32 v40, v41 :: v_dual_mov_b32 v41, v40\n v_mov_b32 %0, v40\n v_mov_b32 %1, v41" \
    : "=v"(a), "=v"(b) : "v"(v) : "v40", "v41"); return 1000 * a + b; }()
#else
#define SWAPPED 1000 + v
#endif
  GIVES(SWAPPED, 1000 + value(t));
}

int main() {
  if (is("gfx942")) gfx942();
  if (is("gfx1")) rdna();
  if (is("gfx11")) gfx11();
  return verdict(!failures);
}
