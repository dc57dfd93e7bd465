// Runs as many waves as its argument says. Each work-item calls `store` once.
#include "check.h"
__device__ void store(unsigned *out, unsigned i) { out[blockIdx.x] = i / 64; }
__global__ void waves(unsigned *out) { store(out, blockIdx.x * blockDim.x + threadIdx.x); }
void finished(int good) {}
int main(int, char **argv) {
  unsigned count = std::atoi(argv[1]), *out, last;
  OK(hipMalloc(&out, count * sizeof *out));
  waves<<<count, 64>>>(out);
  OK(hipMemcpy(&last, out + count - 1, sizeof last, hipMemcpyDeviceToHost));
  finished(last == count - 1);
}
