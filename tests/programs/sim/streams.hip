// A pipeline of uploads, checksums and downloads over several streams, with double buffering.
#include "check.h"
#include <atomic>
#include <hip/hip_ext.h>
#include <thread>

constexpr int CHUNKS = 12, ROWS = 96, WIDTH = 40, LANES = 3;
__device__ unsigned table[256];
__device__ unsigned blocks_done;
static std::atomic<int> delivered;

__host__ __device__ unsigned crc_of_byte(unsigned crc) {
  for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (-(crc & 1) & 0xedb88320);
  return crc;
}
__global__ void make_table() { table[threadIdx.x] = crc_of_byte(threadIdx.x); }
__global__ void checksum(const uchar4 *rows, unsigned *sums) {
  unsigned row = blockIdx.x * blockDim.x + threadIdx.x, crc = ~0u;
  for (int n = 0; n < WIDTH / 4; n++) {
    uchar4 four = rows[row * WIDTH / 4 + n];
    for (unsigned char byte : {four.x, four.y, four.z, four.w}) crc = __ldg(&table[(crc ^ byte) & 255]) ^ crc >> 8;
  }
  __builtin_nontemporal_store(~crc, &sums[row]);
  __threadfence_system();
  if (threadIdx.x == 0 && atomicAdd(&blocks_done, 1) == 3 * CHUNKS - 1) printf("%-6s%c%03llu\n", "last", '#', 7ull);
}

int main() {
  unsigned char *bytes, *staged[LANES];
  unsigned *sums, *results[LANES];
  hipStream_t upload, compute[LANES];
  hipEvent_t ready, uploaded, vacant[LANES];
  int low, high;
  OK(hipDeviceGetStreamPriorityRange(&low, &high));
  OK(hipStreamCreateWithPriority(&upload, hipStreamNonBlocking, high));
  OK(hipHostMalloc(&bytes, CHUNKS * ROWS * WIDTH, hipHostMallocPortable));
  OK(hipHostMalloc(&sums, CHUNKS * ROWS * 4, hipHostMallocNonCoherent));
  for (int n = 0; n < CHUNKS * ROWS * WIDTH; n++) bytes[n] = n * n >> 3;
  OK(hipEventCreate(&ready)); OK(hipEventCreateWithFlags(&uploaded, hipEventDisableTiming));
  hipExtLaunchKernelGGL(make_table, dim3(1), dim3(256), 0, upload, nullptr, ready, 0);
  for (int n = 0; n < LANES; n++) {
    OK(hipStreamCreate(&compute[n])); OK(hipEventCreateWithFlags(&vacant[n], hipEventBlockingSync));
    OK(hipMalloc(&staged[n], ROWS * WIDTH)); OK(hipMalloc(&results[n], ROWS * 4));
    OK(hipStreamWaitEvent(compute[n], ready, 0));
  }
  for (int chunk = 0; chunk < CHUNKS; chunk++) {
    int n = chunk % LANES;
    OK(hipStreamWaitEvent(upload, vacant[n], 0));
    OK(hipMemcpyAsync(staged[n], bytes + chunk * ROWS * WIDTH, ROWS * WIDTH, hipMemcpyHostToDevice, upload));
    OK(hipEventRecord(uploaded, upload)); OK(hipStreamWaitEvent(compute[n], uploaded, 0));
    OK(hipMemsetAsync(results[n], 0xff, ROWS * 4, compute[n]));
    checksum<<<3, ROWS / 3, 0, compute[n]>>>((uchar4 *)staged[n], results[n]);
    OK(hipEventRecord(vacant[n], compute[n]));
    OK(hipMemcpyDtoHAsync(sums + chunk * ROWS, results[n], ROWS * 4, compute[n]));
    OK(hipStreamAddCallback(compute[n], [](hipStream_t, hipError_t, void *) { delivered++; }, nullptr, 0));
  }
  std::thread([&] { OK(hipStreamSynchronize(compute[0])); }).join();
  while (hipStreamQuery(compute[1]) == hipErrorNotReady) {}
  while (delivered < CHUNKS) std::this_thread::yield();
  bool good = hipGetLastError() == hipSuccess;
  for (int row = 0; row < CHUNKS * ROWS; row++) {
    unsigned crc = ~0u;
    for (int n = 0; n < WIDTH; n++) crc = crc_of_byte(crc ^ bytes[row * WIDTH + n]);
    good &= sums[row] == ~crc;
  }
  return verdict(good);
}
