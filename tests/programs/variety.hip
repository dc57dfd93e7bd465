// Runs what its argument names: lines of several lengths, a kernel that lacks a barrier, or a graph.
#include "check.h"
#define TEN(X) X X X X X X X X X X
__device__ __forceinline__ unsigned few(unsigned value) {
  TEN(value += 1;) value += threadIdx.y;
  return value;
}
__device__ __forceinline__ unsigned many(unsigned value) {
  TEN(TEN(TEN(value += 1; value += 2;))) value += threadIdx.y;
  return value;
}
__global__ void lines(unsigned *out) {
  unsigned value = threadIdx.x;
  TEN(value += 1;)
  TEN(TEN(TEN(value += 1; value += 2;)))
  value = few(value);
  value = many(value);
  value = few(value);
  out[threadIdx.x] = value;
}
__global__ void unguarded(unsigned *out) {
  __shared__ unsigned answer;
  answer = 1;
  __syncthreads();
  if (threadIdx.x == 0)
    answer = 42;
  out[threadIdx.x] = answer;
}
__global__ void first(unsigned *out, unsigned amount) { out[threadIdx.x] = amount; }
__global__ void second(unsigned *out, unsigned amount) { out[threadIdx.x] += amount; }
int main(int, char **argv) {
  unsigned *out, got[128], sum = 0;
  OK(hipMalloc(&out, sizeof got));
  if (argv[1][0] == 'l') lines<<<1, 8>>>(out);
  if (argv[1][0] == 'u') unguarded<<<1, 128>>>(out);
  if (argv[1][0] == 'g') {
    hipStream_t stream;
    hipGraph_t graph;
    hipGraphExec_t runnable;
    OK(hipStreamCreate(&stream));
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    first<<<1, 128, 0, stream>>>(out, 5);
    second<<<1, 128, 0, stream>>>(out, 7);
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
    for (int time = 0; time < 2; time++) OK(hipGraphLaunch(runnable, stream));
    OK(hipStreamSynchronize(stream));
  }
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  for (unsigned value : got) sum += value;
  std::printf("mean %g\n", sum / 128.0);
}
