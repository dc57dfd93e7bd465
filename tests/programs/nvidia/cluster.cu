// The four blocks of each cluster read each other's shared memory.
#include <cooperative_groups.h>

__global__ void __cluster_dims__(2, 2, 1) swap(int *out) {
  __shared__ int mine[64];
  auto cluster = cooperative_groups::this_cluster();
  int rank = cluster.block_rank();
  mine[threadIdx.x] = 1000 * blockIdx.x + 100 * blockIdx.y + threadIdx.x;
  cluster.sync();
  int *own = mine, *first = cluster.map_shared_rank(mine, 0), *last = cluster.map_shared_rank(mine, 3);
  int got = first[threadIdx.x] + last[threadIdx.x];
  cluster.sync();
  out[threadIdx.x] = got + (own != first) + (own != last) + rank;
}

// Its shared memory ends after 20 bytes, in the middle of what the driver has set aside.
__global__ void alone(int *out) {
  extern __shared__ int few[];
  few[threadIdx.x] = 7 + threadIdx.x;
  out[threadIdx.x] = few[threadIdx.x];
}

int main() {
  int *out;
  cudaMalloc(&out, 256);
  swap<<<dim3(4, 2), 64>>>(out);
  alone<<<3, 5, 5 * sizeof(int)>>>(out);
  return cudaDeviceSynchronize() != cudaSuccess;
}
