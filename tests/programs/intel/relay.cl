// Kernels that hand one buffer on. `await` ends only when the host has set the last element.
#define KERNEL __attribute__((intel_reqd_sub_group_size(LANES))) __kernel void
KERNEL seed(__global int *v) { v[get_local_id(0)] = get_local_id(0); }
KERNEL spoil(__global int *v) {
  int t = get_local_id(0);
  if (t == 21) v[7] = -1;
  if (t == 3) v[8] = -2;
}
KERNEL await(__global volatile int *v) {
  while (v[32] == 0) {}
  if (get_local_id(0) == 0) v[7] = 99;
}
