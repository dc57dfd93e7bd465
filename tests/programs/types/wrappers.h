// Classes with the names and layouts that libraries give to their small floats.
#pragma once
#include <cstdint>
#define BOTH __host__ __device__
namespace c10 {
struct alignas(2) Half { unsigned short x; BOTH int bits() const { return x; } };
struct alignas(1) Float8_e4m3fn { uint8_t x; };
}
namespace torch { namespace headeronly {
struct alignas(2) BFloat16 { uint16_t x; };
struct alignas(1) Float8_e5m2fnuz { uint8_t x; };
} }
namespace cutlass {
template <int Encoding> struct float8_base { uint8_t storage; };
struct float_e5m2_t : float8_base<1> {};
struct alignas(2) half_t { uint16_t storage; };
struct alignas(4) tfloat32_t { uint32_t storage; };
template <class T, int N, bool FillsWords = false> struct Array { uint32_t storage[N / 2]; };
}
namespace Eigen {
namespace half_impl { struct __half_raw { uint16_t x; }; struct half_base : __half_raw {}; }
struct half : half_impl::half_base {};
}
#ifndef __CUDACC__
typedef struct { unsigned short x; } __hip_bfloat16_raw;
struct __hip_fp8x4_e4m3_fnuz { unsigned int __x; };
struct __hip_fp4x2_e2m1 { unsigned char __x; };
#endif
// Only its name is that of a small float.
namespace match { struct Half { unsigned short x; BOTH int minutes() const { return x; } }; }
