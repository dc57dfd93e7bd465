// Variables of many types and homes, for their location expressions.
typedef struct {
  char tag;
  short pair[2];
  float weight;
} Item;

__global int launches = 7;
__constant int primes[4] = {2, 3, 5, 7};

inline float blend(float a, float b) {
  float mean = (a + b) * 0.5f;
  return mean;
}

__attribute__((intel_reqd_sub_group_size(LANES))) __kernel void narrow(__global int *out, int scale) {
  int id = get_local_id(0);
  short small = id * scale + 1000;
  uchar tiny = id + scale;
  bool is_odd = id & 1;
  long wide = (long)small * 100000;
  out[get_global_id(0)] = small + tiny + (is_odd ? primes[id & 3] : launches) + (int)(wide >> 4);
}

__kernel void vectors(__global float4 *out, __local float *spare, Item item, float4 bias) {
  size_t at = get_global_id(0);
  float4 value = out[at] + bias;
  int2 corner = (int2)(at, at * item.pair[1]);
  Item copy = item;
  copy.weight = blend(value.x, value.w);
  spare[get_local_id(0)] = copy.weight;
  barrier(CLK_LOCAL_MEM_FENCE);
  out[at] = value * spare[corner.y & 7] + copy.tag;
}

__kernel void arrays(__global int *out, int count) {
  int counts[300];
  for (int i = 0; i < 300; i++) counts[i] = out[i];
  for (int i = 0; i < count; i++) counts[out[i] % 300]++;
  out[get_global_id(0)] = counts[count];
}

// More values are alive at once than there are registers for.
#define LOAD(n) float16 v##n = out[get_global_id(0) + n];
#define MIX(n) sum = sum * v##n + v0;
#define EACH(DO) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9)

__attribute__((intel_reqd_sub_group_size(32))) __kernel void spills(__global float16 *out) {
  float first = out[get_local_id(0)].x;
  LOAD(0) EACH(LOAD)
  float16 sum = 0;
  for (int i = 0; i < first; i++) {
    EACH(MIX)
  }
  out[get_global_id(0)] = sum + first;
}
