// Writes host memory before HIP has started, from a kernel, and after HIP has shut down.
#include "check.h"
#include <unistd.h>
alignas(4096) int counters[16][64];
__global__ void bump(int *host, int *device) {
  *host += 1;
  *device = 7;
}
// This runs after the libraries' destructors, as a stream's does that is flushed at the exit.
ssize_t linger(void *, const char *, size_t size) {
  usleep(100000);
  counters[1][0] = 1;
  return size;
}
int main() {
  counters[0][0] = 1;
  fputc('.', fopencookie(nullptr, "w", {.write = linger}));
  int *host, *device;
  OK(hipHostRegister(counters, sizeof counters, hipHostRegisterMapped));
  OK(hipHostGetDevicePointer((void **)&host, counters, 0));
  OK(hipMalloc(&device, sizeof *device));
  bump<<<1, 1>>>(host, device);
  OK(hipDeviceSynchronize());
  return verdict(++counters[0][0] == 3);
}
