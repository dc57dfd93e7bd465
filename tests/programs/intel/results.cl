// A function for each kind of result.
typedef struct { int id; float weight; } Pair;
typedef struct { char tag; short count; char mark; } Narrow;
typedef struct { float part; long wide; } Mixed;
typedef struct { int items[8]; } Big;
#define GET(type, ...) __attribute__((noinline)) type get_##type(int t) { type result = __VA_ARGS__; return result; }
GET(char, -t)
GET(long, (long)t << 33)
GET(char4, (char4)(t, 2, 3, -4))
GET(Pair, {t, 0.5f})
GET(Narrow, {'a' + t, -t, 'z'})
GET(Mixed, {t + 0.5f, (long)t << 33})
GET(int3, (int3)(t, 2, -3))
GET(float8, (float8)(t, 2, 3, 4, 5, 6, 7, t + 0.5f))
GET(Big, {{t, t, t, t, t, t, t, t}})
__attribute__((intel_reqd_sub_group_size(LANES))) __kernel void results(__global int *out, int scale) {
  int t = get_local_id(0);
  int sum = get_char(t) + get_long(t) + get_char4(t).x + get_Pair(t).id + get_Narrow(t).count;
  out[t] = sum + get_Mixed(t).wide + get_int3(t).x + get_float8(t).s7 + get_Big(t).items[0];
}
