// Heat flow in a box: a 3-D grid of 3-D blocks, halos in shared memory, and pitched memory.
#include "check.h"
#include <cmath>
#include <cstring>

constexpr int NX = 21, NY = 13, NZ = 10, BX = 7, BY = 5, BZ = 3;
struct Weights { float centre; float3 sides; };
__constant__ Weights weights;

__device__ float &at(hipPitchedPtr box, int3 p) {
  return reinterpret_cast<float *>(static_cast<char *>(box.ptr) + (p.z * box.ysize + p.y) * box.pitch)[p.x];
}

__global__ void diffuse(hipPitchedPtr from, hipPitchedPtr to, int *hottest) {
  __shared__ float tile[BZ + 2][BY + 2][BX + 2];
  int3 corner = make_int3(blockIdx.x * blockDim.x, blockIdx.y * blockDim.y, blockIdx.z * blockDim.z);
  for (int z = threadIdx.z; z < BZ + 2; z += blockDim.z)
    for (int y = threadIdx.y; y < BY + 2; y += blockDim.y)
      for (int x = threadIdx.x; x < BX + 2; x += blockDim.x)
        tile[z][y][x] = at(from, make_int3((corner.x + x + NX - 1) % NX, min(max(corner.y + y - 1, 0), NY - 1),
                                           (corner.z + z + NZ - 1) % NZ));
  __syncthreads();
  int x = hipThreadIdx_x + 1, y = hipThreadIdx_y + 1, z = hipThreadIdx_z + 1;
  int3 p = corner + make_int3(x, y, z) - 1;
  if (p.y >= NY || p.z >= NZ || gridDim.z != 4) return;
  at(to, p) = weights.centre * tile[z][y][x] + weights.sides.x * (tile[z][y][x - 1] + tile[z][y][x + 1]) +
              weights.sides.y * (tile[z][y - 1][x] + tile[z][y + 1][x]) +
              weights.sides.z * (tile[z - 1][y][x] + tile[z + 1][y][x]);
  atomicMax(hottest, __float_as_int(at(to, p)));
}

int main() {
  static float heat[NZ][NY][NX], next[NZ][NY][NX], got[NZ][NY][NX];
  for (int n = 0; n < NX * NY * NZ; n++) (&heat[0][0][0])[n] = n * n % 101;
  Weights w = {0.4f, {0.05f, 0.1f, 0.15f}};
  hipPitchedPtr from, to;
  hipMemcpy3DParms copy = {};
  int *hottest;
  float peak, true_peak = 0, error = 0;
  copy.extent = make_hipExtent(sizeof heat[0][0], NY, NZ), copy.kind = hipMemcpyDefault;
  OK(hipMalloc3D(&from, copy.extent)); OK(hipMalloc3D(&to, copy.extent)); OK(hipMalloc(&hottest, 4));
  copy.srcPtr = make_hipPitchedPtr(heat, sizeof heat[0][0], NX, NY), copy.dstPtr = from;
  OK(hipMemcpy3D(&copy)); OK(hipMemcpyToSymbol(weights, &w, sizeof w)); OK(hipMemset(hottest, 0, 4));
  for (int step = 0; step < 4; step++) {
    diffuse<<<dim3(3, 3, 4), dim3(BX, BY, BZ)>>>(from, to, hottest);
    std::swap(from, to);
    for (int z = 0; z < NZ; z++)
      for (int y = 0; y < NY; y++)
        for (int x = 0; x < NX; x++) {
          next[z][y][x] = 0.4f * heat[z][y][x] + 0.05f * (heat[z][y][(x + NX - 1) % NX] + heat[z][y][(x + 1) % NX]) +
                          0.1f * (heat[z][y - (y > 0)][x] + heat[z][y + (y < NY - 1)][x]) +
                          0.15f * (heat[(z + NZ - 1) % NZ][y][x] + heat[(z + 1) % NZ][y][x]);
          true_peak = std::fmax(true_peak, next[z][y][x]);
        }
    std::memcpy(heat, next, sizeof heat);
  }
  copy.srcPtr = from, copy.dstPtr = make_hipPitchedPtr(got, sizeof got[0][0], NX, NY);
  OK(hipMemcpy3D(&copy)); OK(hipMemcpy(&peak, hottest, 4, hipMemcpyDeviceToHost));
  for (int n = 0; n < NX * NY * NZ; n++) error += std::fabs((&got[0][0][0])[n] - (&heat[0][0][0])[n]);
  return verdict(error < 0.1f && std::fabs(peak - true_peak) < 1e-3f);
}
