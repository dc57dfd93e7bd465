// Runs `work` for 64 values on the host and then on the GPU, so that the two can be compared.
#pragma once
#include "check.h"
#define BOTH __host__ __device__
#define CALLED __host__ __device__ __attribute__((noinline))
// `in` holds 1, 2, 3 and so on, which the optimizer cannot know.
CALLED long work(int t, const int *in);
__global__ void twin(long *out, const int *in) { out[threadIdx.x] = work(threadIdx.x, in); }
int main() {
  long *out, expected[64];
  int *in, wrong = 0;
  OK(hipMallocManaged(&out, sizeof expected));
  OK(hipMallocManaged(&in, 128 * sizeof(int)));
  for (int k = 0; k < 128; k++) in[k] = k + 1;
  for (int t = 0; t < 64; t++) expected[t] = work(t, in);
  twin<<<1, 64>>>(out, in);
  OK(hipDeviceSynchronize());
  for (int t = 0; t < 64; t++) wrong += out[t] != expected[t];
  return verdict(!wrong);
}
