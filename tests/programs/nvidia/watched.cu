// watched MODE: changes v[7] in each way that a program can, mostly without waiting in between.
#include <cstdio>
#include <cstring>
#include <thread>
__device__ int counter = 5;
__global__ void put(int *v, int value) { if (threadIdx.x == 3) v[7] = value; }
__global__ void await(volatile int *flag, int *v) {
  while (*flag == 0) {}
  v[7] = 99;
}
__global__ void count() { atomicAdd(&counter, 1); }
__device__ __noinline__ void add(int *pair) { atomicAdd((unsigned long long *)pair, 2ULL << 32); }
__global__ void scatter(int *v) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  v[(i * 5 + 2) % 256] = i;
  if (__syncthreads_or(1) && i == 40) add(v + 6);
  if (__syncthreads_or(1) && i == 33) ((char *)v)[29] = 1;
}
int *v, *flag, four = 4;
cudaStream_t a, b;

void copies() {
  cudaMemset(v, 1, 64);
  cudaMemcpy(v + 7, &four, 4, cudaMemcpyHostToDevice);
  cudaMemsetAsync(v, 0, 64, a);
  put<<<1, 32, 0, a>>>(v, 8);
  cudaMemcpyAsync(v + 7, v + 8, 4, cudaMemcpyDeviceToDevice, a);
  cudaMemset2DAsync(v, 32, 2, 32, 2, a);
}
void handoff() {
  await<<<1, 1, 0, a>>>(flag, v);
  cudaMemsetAsync(v, 0, 64, a);
  put<<<1, 32, 0, a>>>(v, 8);
  put<<<1, 32, 0, a>>>(v, 0);
  *flag = 1;
}
void graph() {
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  size_t nodes = 0;
  cudaStreamBeginCapture(a, cudaStreamCaptureModeGlobal);
  put<<<1, 32, 0, a>>>(v, 20);
  put<<<1, 32, 0, b>>>(v, 10);
  cudaStreamEndCapture(a, &graph);
  cudaGraphGetNodes(graph, nullptr, &nodes);
  cudaGraphInstantiate(&ready, graph);
  cudaStreamSynchronize(b);
  cudaGraphLaunch(ready, a);
  printf("%zu node\n", nodes);
}
void flip(int value) {
  for (int i = 0; i < 10; i++) put<<<1, 32>>>(v, value + i);
}
void hold_back(), release();
int main(int, char **argv) {
  auto is = [&](const char *mode) { return strcmp(argv[1], mode) == 0; };
  is("managed") ? cudaMallocManaged(&v, 1024) : cudaMalloc(&v, 1024);
  cudaMallocHost(&flag, 4);
  cudaStreamCreateWithFlags(&a, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&b, cudaStreamNonBlocking);
  put<<<1, 32>>>(v, *flag = 0);
  cudaMemset(v, 0, 1024);
  cudaDeviceSynchronize();
  if (is("copies")) copies();
  if (is("handoff")) handoff();
  if (is("graph")) graph();
  if (is("scatter")) scatter<<<4, 64>>>(v);
  if (is("count")) count<<<1, 3>>>();
  if (is("managed")) v[7] = 1, put<<<1, 32>>>(v, 2), cudaDeviceSynchronize(), v[7] = 3;
  if (is("late")) hold_back();
  if (is("late")) release();
  if (is("threads")) {
    std::thread one(flip, 100), other(flip, 200);
    one.join(), other.join();
  }
  puts(cudaDeviceSynchronize() || cudaGetLastError() ? "FAIL" : "PASS");
}

// Queues a launch that begins only in the middle of a later one, on another stream.
void hold_back() {
  int (*wait_for_value)(cudaStream_t, int *, unsigned, unsigned);
  cudaGetDriverEntryPointByVersion("cuStreamWaitValue32", (void **)&wait_for_value, 12000, 0);
  wait_for_value(b, flag, 1, 0);
  put<<<1, 32, 0, b>>>(v, 8);
}
__global__ void open_gate(volatile int *flag, volatile int *v) {
  for (*flag = 1; v[7] != 8;) {}
}
void release() {
  count<<<1, 1, 0, a>>>();
  open_gate<<<1, 1, 0, a>>>(flag, v);
  cudaDeviceSynchronize();
  put<<<1, 32, 0, a>>>(v, 9);
}
