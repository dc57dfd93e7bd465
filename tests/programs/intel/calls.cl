// Calls two deep, a structure, a loop that lanes leave one by one, and pointers to each space.
typedef struct {
  int count;
  float half_of;
  long wide;
} Facts;

__attribute__((noinline)) int triple(int n) {
  int result = 3 * n;
  return result;
}

__attribute__((noinline)) int add_up(int limit, __local int *spare) {
  int total = 0;
  for (int i = 0; i < limit; i++) {
    total += triple(i);
  }
  *spare = total;
  return total;
}

__attribute__((intel_reqd_sub_group_size(LANES))) __kernel void calls(__global int *out, int scale) {
  __local int totals[32];
  int id = get_local_id(0);
  Facts facts = {id & 3, id * 0.5f, (long)id << 33};
  int kept = id + scale;
  int *own = &kept;
  int total = add_up(facts.count, &totals[id]);
  if (id & 1) {
    int odd = total + 100;
    total = odd;
  } else {
    int even = total + 200;
    total = even;
  }
  out[get_global_id(0)] = total + *own + (int)facts.half_of + (int)(facts.wide >> 33);
}
