// Shared variables outside a function, among zeroed variables that the host does use.
#include <hip/hip_runtime.h>

__shared__ int tile[32];
namespace grid {
__shared__ float total;
}
static int flag, counts[4], behind_a_pointer;
int *pointer = &behind_a_pointer;

__global__ void reverse(float *out) {
  tile[threadIdx.x] = threadIdx.x;
  grid::total = out[0];
  __syncthreads();
  out[threadIdx.x] = tile[31 - threadIdx.x] + grid::total;
}

void counted() {}

int main(int count, char **) {
  counts[count] = 3;
  *pointer = 5;
  counted();
  if (flag) reverse<<<1, 32>>>(nullptr);
}
