// Results in two registers, in the most that there can be, and on the stack.
struct Mixed { int id; float part; };
struct Flipped { float part, whole; int id; };
struct Dozen { int items[12]; };
struct Big { int items[13]; };
__device__ Mixed mixed(int t) { return {t, 1.5f}; }
__device__ Flipped flipped(int t) { return {1.5f, 2.f, t}; }
__device__ Dozen dozen(int t) { return {{t, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, t + 11}}; }
__device__ Big big(int t) { return {{t, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, t + 12}}; }
extern "C" __global__ void results(int *out, int t) {
  *out = mixed(t).id + flipped(t).id + dozen(t).items[11] + big(t).items[12];
}
