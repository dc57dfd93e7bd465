// What callee.cu has for caller.cu.
struct Pair { int first, second; };
struct Wide { int parts[6]; };

// Both files have a copy, of which the linker keeps one.
inline __device__ int pass_on(int *io, int slot) {
  int value = io[slot];
  return value + slot;
}

__device__ int far(int *io, int seen, int extra);
__device__ int by_value(Pair pair, Wide wide, const Pair &same);
__device__ int one_line(int left, Pair pair);
__device__ int many(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j, int k,
                    int l, int m, int n, int o, int p, int q, int r, int s, int t, int u, int v);
