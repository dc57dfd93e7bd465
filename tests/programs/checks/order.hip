// Prints the order in which the first lanes of some waves have come to an atomic.
#include "../check.h"
__global__ void arrive(int *order) {
  if (threadIdx.x % 64 == 0) order[1 + atomicAdd(order, 1)] = 4 * blockIdx.x + threadIdx.x / 64;
}
int main() {
  int *order;
  OK(hipMallocManaged(&order, 17 * sizeof(int)));
  *order = 0;
  arrive<<<4, 256>>>(order);
  OK(hipDeviceSynchronize());
  for (int place = 1; place <= 16; place++) std::printf("%x", order[place]);
  std::puts("");
}
