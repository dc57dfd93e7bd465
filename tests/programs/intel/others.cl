// Kernels that are dealt out by columns, that never end, that fault, and that have globals.
#define KERNEL __attribute__((intel_reqd_sub_group_size(LANES))) __kernel void

__global int factor = 7;

__attribute__((intel_reqd_workgroup_walk_order(1, 0, 2))) KERNEL columns(__global int *out, int scale) {
  int x = get_local_id(0);
  int y = get_local_id(1);
  out[y * 8 + x] = factor * x + y;
}

KERNEL endless(volatile __global int *out, int scale) {
  int turns = 0;
  while (scale != 0) {
    turns += 1;
  }
  out[get_global_id(0)] = 1;
}

__attribute__((noinline)) void poke(__global int *where) {
  *where = 1;
}

KERNEL stray(__global int *out, int scale) {
  __global int *nowhere = (__global int *)(long)(scale << 12);
  poke(nowhere);
}
