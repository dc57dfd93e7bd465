// Values that optimized code describes before they are finished, for tests/shadows/values.rs.
#include "check.h"

#define CALLED __device__ __attribute__((noinline))

struct Header { unsigned kind : 3, length : 9, is_last : 1, check : 7; };
struct Pixel { unsigned char red, green, blue, alpha; };
struct Row { int cells[7]; };

CALLED unsigned digest(Header header, Pixel pixel) {
  return header.kind + header.length * header.check + header.is_last + pixel.red * pixel.alpha;
}
CALLED int pick(Row row, int at) {
  row.cells[at % 7] += 100;
  return row.cells[(at + 3) % 7] + row.cells[at * at % 7];
}
CALLED int find(const int *in, int wanted) {
  int steps = 0;
  for (int at = 1; at < 12; at += 3) {
    int found = in[at];
    if (found > wanted) break;
    steps += found;
  }
  return steps;
}
CALLED long long stir(int small, unsigned long long seed) {
  long long wide = small - 9;
  unsigned long long state = seed * 0x2545f4914f6cdd1dull;
  if (small & 1) wide += state >> 7;
  state ^= state >> 31;
  state *= 0x94d049bb133111ebull;
  return wide + state;
}

__global__ void unfinished(const int *in, long long *out) {
  int t = threadIdx.x;
  Header header = {unsigned(t & 7), unsigned(in[t] + 5), t < 7, 99};
  Pixel pixel = {(unsigned char)(t + 1), 2, (unsigned char)in[t], 4};
  Row row = {{t, t + 1, in[t], 4, 5, in[t + 1], 7}};
  long long total = digest(header, pixel);
  total += pick(row, t);
  total += find(in, t);
  for (int distance = 8; distance > 0; distance /= 2) total += __shfl_xor(t, distance);
  out[t] = total + stir(t, total);
}

int main() {
  int in[80], *device;
  long long *out;
  for (int i = 0; i < 80; i++) in[i] = i + 1;
  OK(hipMalloc(&device, sizeof in));
  OK(hipMalloc(&out, 64 * sizeof *out));
  OK(hipMemcpy(device, in, sizeof in, hipMemcpyHostToDevice));
  unfinished<<<1, 64>>>(device, out);
  OK(hipMemcpy(in, device, sizeof in, hipMemcpyDeviceToHost));
  return verdict(in[0] == 1);
}
