// A grid of 2^20 work-items over 4 MiB of data.
#include "check.h"
#include <vector>
__global__ void million(unsigned *out) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = 3 * i;
}
int main() {
  std::vector<unsigned> got(1 << 20);
  unsigned *out;
  OK(hipMalloc(&out, got.size() * sizeof *out));
  million<<<got.size() / 256, 256>>>(out);
  OK(hipMemcpy(got.data(), out, got.size() * sizeof *out, hipMemcpyDeviceToHost));
  bool good = true;
  for (unsigned i = 0; i < got.size(); i++) good &= got[i] == 3 * i;
  return verdict(good);
}
