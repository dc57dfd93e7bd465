// Launches one kernel in the way that the argument names: graph, reset or contexts.
#include "check.h"
#include <dlfcn.h>
__global__ void scale(int *out, int factor) {
  int product = factor * threadIdx.x;
  out[threadIdx.x] = product;
}
static int launch(int factor, bool as_graph) {
  int *out, got = 0;
  cudaStream_t stream;
  OK(cudaMalloc(&out, 32 * sizeof *out));
  OK(cudaStreamCreate(&stream));
  if (as_graph) OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  scale<<<1, 32, 0, stream>>>(out, factor);
  if (as_graph) {
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&instance, graph, 0));
    for (int time = 0; time < 2; time++) OK(cudaGraphLaunch(instance, stream));
  }
  OK(cudaStreamSynchronize(stream));
  OK(cudaMemcpy(&got, out + 7, sizeof got, cudaMemcpyDeviceToHost));
  return got;
}
int main(int, char **argv) {
  char mode = argv[1][0];
  int first = launch(2, mode == 'g');
  if (mode == 'r') OK(cudaDeviceReset());
  if (mode == 'c') {
    void *context, *create = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxCreate_v2");
    if (reinterpret_cast<int (*)(void **, unsigned, int)>(create)(&context, 0, 0)) return 2;
  }
  return verdict(first == 14 && launch(3, false) == 21);
}
