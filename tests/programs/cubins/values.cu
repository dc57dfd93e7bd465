// Run by the interpreter in tests/shadows/cubins, with io[i] = 100 + i and threadIdx.x = 3.
// A comment gives the values at the start of its line: NAME=FIRST,SECOND... for each visit,
// and `^NAME` for a variable of the caller.
struct Pair { int first, second; };

__device__ int add(int left, const Pair &both) {
  int sum = left + both.second;                 // left=101 ^kept=100 ^wide=0x100000065 ^own=3
  return sum + left;                            // sum=106 left=101 ^kept=100
}

__device__ int count_down(int count) {
  if (count == 0) return 0;                     // count=2,1,0
  int below = count_down(count - 1);            // count=2,1
  return below + count;                         // count=1,2 below=0,1
}

extern "C" __global__ void flow(int *io, int limit) {
  int own = threadIdx.x;                        // limit=3
  int kept = io[0];                             // own=3
  long long wide = 0x100000000 + io[1];         // kept=100
  short half = io[2];                           // wide=0x100000065
  Pair pair = {4, 5};                           // half=102
  int x = add(io[1], pair);                     // pair=0x500000004
  if (own > 5) {                                // x=207
    x = io[3];
    io[40] = x;
  } else {
    io[41] = 7;                                 // x=207
    io[48 + own] = x;                           // x=207
  }
  io[43] = x;                                   // x=207
  if (own < 5)
    x = io[4];                                  // x=207
  int total = 0;                                // x=104
  for (int at = 0; at < limit; at++) {
    total += io[at];                            // at=0,1,2 total=0,100,201
    io[44] = total;                             // at=0,1,2 total=100,201,303
  }
  int unused = io[5];                           // total=303
  io[45] = count_down(2);                       // unused=105 total=303 half=102
  io[46] = kept + wide + half + own + x;        // kept=100 wide=0x100000065 x=104
}

// With so few registers, the compiler's map claims one register for several variables at once.
extern "C" __global__ void __maxnreg__(24) spills(long long *io, int limit) {
  long long a = io[0], b = io[1], c = io[2], d = io[3], e = io[4], f = io[5], g = io[6];
  long long h = io[7], i = io[8], j = io[9], k = io[10], l = io[11], m = io[12], n = io[13];
  io[20] = 1;  // a=0x6500000064 g=0x7100000070 h=0x7300000072 i=0x7500000074 j=0x7700000076 k=0x7900000078
  io[21] = a + b + c + d + e + f + g + h + i + j + k + l + m + n;  // l=0x7b0000007a m=0x7d0000007c n=0x7f0000007e
}

int main() {
  int io[64], *on_device;
  for (int i = 0; i < 64; i++) io[i] = 100 + i;
  cudaMalloc(&on_device, sizeof io);
  cudaMemcpy(on_device, io, sizeof io, cudaMemcpyHostToDevice);
  spills<<<1, 1>>>((long long *)on_device, 3);
  flow<<<1, 8>>>(on_device, 3);
  return cudaDeviceSynchronize() != cudaSuccess;
}
