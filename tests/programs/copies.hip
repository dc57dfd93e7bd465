// Copies and fills of every kind. Each function leaves a known series of values in one word.
#include <hip/hip_runtime.h>
#include <thread>

__device__ int on_device;
__managed__ int managed;
int *cell, *other, *pinned, *unified, *grid;
int pageable, registered;
hipStream_t stream;

__global__ void stamp(int *to, int mark) { *to = mark; }

void ready() {}

void fills() {
  stamp<<<1, 1>>>(cell, 7);
  (void)hipMemset(cell, 0, sizeof(int));
  stamp<<<1, 1>>>(cell, 7);
  (void)hipMemsetD32((hipDeviceptr_t)cell, 8, 1);
}

void copies() {
  int value = 9;
  (void)hipMemcpy(cell, &value, sizeof value, hipMemcpyHostToDevice);
  stamp<<<1, 1>>>(other, 10);
  (void)hipMemcpy(cell, other, sizeof value, hipMemcpyDeviceToDevice);
  (void)hipMemcpy(&pageable, cell, sizeof value, hipMemcpyDeviceToHost);
}

// All of it is queued before any of it has run.
void queued() {
  hipGraph_t graph;
  hipGraphExec_t runnable;
  (void)hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal);
  (void)hipMemsetD32Async((hipDeviceptr_t)cell, 11, 1, stream);
  (void)hipMemsetD32Async((hipDeviceptr_t)cell, 12, 1, stream);
  stamp<<<1, 1, 0, stream>>>(cell, 13);
  (void)hipMemcpyAsync(&pageable, cell, sizeof(int), hipMemcpyDeviceToHost, stream);
  (void)hipMemcpyAsync(cell, other, sizeof(int), hipMemcpyDeviceToDevice, stream);
  (void)hipStreamEndCapture(stream, &graph);
  (void)hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0);
  (void)hipGraphLaunch(runnable, stream);
  (void)hipStreamSynchronize(stream);
}

void host_memory() {
  (void)hipMemcpyAsync(pinned, other, sizeof(int), hipMemcpyDeviceToHost, stream);
  (void)hipMemsetAsync(unified, 1, sizeof(int), stream);
  (void)hipStreamSynchronize(stream);
  (void)hipMemcpy(unified, other, sizeof(int), hipMemcpyDefault);
  (void)hipHostRegister(&registered, sizeof registered, 0);
  stamp<<<1, 1, 0, stream>>>(&registered, 14);
  (void)hipMemcpyAsync(&registered, other, sizeof(int), hipMemcpyDeviceToHost, stream);
  (void)hipStreamSynchronize(stream);
}

void variables() {
  int value = 15;
  (void)hipMemcpyToSymbol(HIP_SYMBOL(on_device), &value, sizeof value);
  (void)hipMemcpyToSymbolAsync(HIP_SYMBOL(on_device), other, sizeof value, 0, hipMemcpyDeviceToDevice, stream);
  (void)hipMemcpyAsync(&managed, other, sizeof value, hipMemcpyDefault, stream);
  (void)hipStreamSynchronize(stream);
}

// `grid` has 4 rows of 8 words, in two slices. Only the first 2 words of a row are touched.
void rows() {
  int values[4][2] = {{1, 2}, {3, 4}, {5, 6}, {7, 8}};
  (void)hipMemset2D(grid, 32, 1, 8, 4);
  (void)hipMemcpy2D(grid, 32, values, 8, 8, 4, hipMemcpyHostToDevice);
  (void)hipMemset3D(make_hipPitchedPtr(grid, 32, 8, 2), 0, make_hipExtent(8, 2, 2));
}

void worker() { (void)hipMemsetD32((hipDeviceptr_t)cell, 16, 1); }

int main() {
  (void)hipMalloc(&cell, sizeof(int));
  (void)hipMalloc(&other, sizeof(int));
  (void)hipMalloc(&grid, 32 * sizeof(int));
  (void)hipHostMalloc(&pinned, sizeof(int));
  (void)hipMallocManaged(&unified, sizeof(int));
  (void)hipStreamCreate(&stream);
  ready();
  fills();
  copies();
  queued();
  host_memory();
  variables();
  rows();
  std::thread(worker).join();
}
