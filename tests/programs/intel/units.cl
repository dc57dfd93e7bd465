// Kernels with a function that two of them share, and with one that only one calls.
#define KERNEL __attribute__((intel_reqd_sub_group_size(LANES))) __kernel void

__attribute__((noinline)) int twice(int n) { return n + n; }

__attribute__((noinline)) int thrice(int n) { return 3 * n; }

KERNEL first(__global int *out, int scale) { out[0] = twice(scale); }

KERNEL second(__global int *out, int scale) { out[1] = twice(scale + 1); }

KERNEL third(__global int *out, int scale) { out[2] = thrice(scale); }
