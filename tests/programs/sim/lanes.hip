// What lanes and waves do together: shuffles, votes, DPP, barriers and matrix products.
#include "waves.h"
#include <algorithm>
#include <hip/hip_cooperative_groups.h>
namespace cg = cooperative_groups;

__device__ int scan(int v) {
  v += __builtin_amdgcn_update_dpp(0, v, 0x111, 15, 15, true);
  v += __builtin_amdgcn_update_dpp(0, v, 0x112, 15, 15, true);
  v += __builtin_amdgcn_update_dpp(0, v, 0x114, 15, 15, true);
  v += __builtin_amdgcn_update_dpp(0, v, 0x118, 15, 15, true);
  v += GFX9(__builtin_amdgcn_update_dpp(0, v, 0x142, 10, 15, false));
  return v + GFX9(__builtin_amdgcn_update_dpp(0, v, 0x143, 12, 15, false));
}

// The last wave leaves before the barrier.
__device__ int reversed_among_two_waves(int t, int v) {
  __shared__ int tile[128];
  if (t >= 128) return 0;
  tile[t] = v;
  __syncthreads();
  return tile[127 - t];
}

// Element (4 * (l / 16) + 1, l % 16) of a 16x4 matrix times a 4x16 one.
__device__ int product(int t, int l, int v) {
#if __gfx90a__ || __gfx942__
  return __builtin_amdgcn_mfma_f32_16x16x4f32(v, l, vec<float, 4>(5), 0, 0, 0)[1];
#else
  int total = 5;
  for (int k = 0; k < 4; k++) total += __shfl(v, 16 * k + l / 16 * 4 + 1) * (16 * k + l % 16);
  return total;
#endif
}

// Each round reads what another block wrote in the round before.
__global__ void rotate(int *from, int *to, int rounds) {
  cg::grid_group grid = cg::this_grid();
  int i = grid.thread_rank(), size = grid.size();
  for (int round = 0; round < rounds && grid.is_valid(); round++) {
    for (volatile int delay = 0; delay < 100 * blockIdx.x; delay++) {}
    to[i] = from[(i + 130) % size] + 1;
    grid.sync();
    int *swapped = from;
    from = to, to = swapped;
  }
}

void cooperative_launch() {
  int *from = managed<int>(512), *to = managed<int>(512), rounds = 4, is_offered = 0;
  for (int i = 0; i < 512; i++) from[i] = value(i);
  OK(hipDeviceGetAttribute(&is_offered, hipDeviceAttributeCooperativeLaunch, 0));
  EXPECT(is_offered);
  void *arguments[] = {&from, &to, &rounds};
  OK(hipLaunchCooperativeKernel((void *)rotate, 4, 128, arguments, 0, nullptr));
  OK(hipDeviceSynchronize());
  EXPECT(sum(0, 512, [=](int i) { return from[i] != value((i + 4 * 130) % 512) + 4; }) == 0);
}

int main() {
  GIVES(__lane_id() + warpSize, l + lanes);
  GIVES(__shfl(v, (l + 3) % 16, 16), value(t / 16 * 16 + (l + 3) % 16));
  if (is("gfx9") || lanes == 32) {
    GIVES(__shfl(v, 5), value(t - l + 5));
    GIVES(__shfl_up(v, 2), value(l < 2 ? t : t - 2));
    GIVES(__shfl_down(double(v), 9), value(l + 9 >= lanes ? t : t + 9));
    GIVES(__shfl_xor(i64(v) << 35, warpSize / 2 + 1), i64(value(t ^ (lanes / 2 + 1))) << 35);
    GIVES(__builtin_amdgcn_ds_permute(4 * ((l + 1) % warpSize), v), value(l ? t - 1 : t + lanes - 1));
  } else {
    // On RDNA each half of a wave of 64 shuffles within itself.
    GIVES(__builtin_amdgcn_ds_bpermute(4 * 37, v), value(t / 32 * 32 + 5));
  }
  GIVES(__builtin_amdgcn_ds_swizzle(v, 0x041f), value(t ^ 1));
  GIVES(__builtin_amdgcn_ds_swizzle(v, 0x801b), value(t ^ 3));
  GIVES(__builtin_amdgcn_readlane(v, warpSize - 9), value(t - l + lanes - 9));
  GIVES(l > 6 ? __builtin_amdgcn_readfirstlane(v) : 0, l > 6 ? value(t - l + 7) : 0);
  GIVES(__ballot(l % 3 == 0) >> 1, 0x9249249249249249 << (64 - lanes) >> (65 - lanes));
  GIVES(l % 2 ? __popcll(__ballot(1) & __lanemask_lt()) : 99, l % 2 ? l / 2 : 99);
  GIVES(__all(t < 100) + 2 * __any(t == 130), (t - l + lanes <= 100) + 2 * (t - l == 128));
  GIVES(DPP(0x1b, 15, 15, false), value(t ^ 3));
  GIVES(DPP(0x103, 15, 15, false), l % 16 < 13 ? value(t + 3) : -1);
  GIVES(DPP(0x113, 15, 15, true), l % 16 > 2 ? value(t - 3) : 0);
  GIVES(DPP(0x121, 5, 3, false), l % 32 < 8 ? value(l % 16 ? t - 1 : t + 15) : -1);
  GIVES(DPP(0x140, 15, 15, false) - DPP(0x141, 15, 15, false), value(t ^ 15) - value(t ^ 7));
  GIVES(scan(v), sum(t - l % (is("gfx9") ? 64 : 16), t + 1, value));
  GIVES(__syncthreads_count(t % 3 == 0), 64);
  GIVES(__syncthreads_and(t < 191) + 2 * __syncthreads_or(t == 191), 2);
  GIVES(reversed_among_two_waves(t, v), t < 128 ? value(127 - t) : 0);
  GIVES(cg::tiled_partition<16>(cg::this_thread_block()).shfl_down(v, 1), value(l % 16 < 15 ? t + 1 : t));
  if (is("gfx9")) {
    GIVES(GFX9(DPP(0x138, 15, 15, false)), l ? value(t - 1) : -1);
    GIVES(GFX9(DPP(0x134, 15, 15, false)), value(l < 63 ? t + 1 : t - 63));
    GIVES(product(t, l, v),
          5 + sum(0, 4, [=](int k) { return value(t - l + 16 * k + l / 16 * 4 + 1) * (16 * k + l % 16); }));
  }
  GIVES(([] { i64 start = clock64(); while (clock64() < start + 500) {} return __smid() < 4096; }()), 1);
  cooperative_launch();
  return verdict(!failures);
}
