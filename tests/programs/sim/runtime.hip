// The runtime calls that ordinary programs make, and how they fail.
#include "expect.h"
#include <algorithm>
#include <atomic>
#include <numeric>
#include <string>
#include <thread>

__device__ int counter = 7;
__constant__ int factors[4];
__managed__ int everywhere = 5;
__global__ void add(int *values, int amount) { values[blockIdx.x * blockDim.x + threadIdx.x] += amount; }
__global__ void twice(int *values) { values[threadIdx.x] *= 2; }
__global__ void __launch_bounds__(128) symbols() { counter += factors[2], everywhere *= 3; }
__global__ void await(volatile int *flag) { while (!*flag) {} }
int fetch(const int *address) {
  int value;
  OK(hipMemcpy(&value, address, sizeof value, hipMemcpyDefault));
  return value;
}

struct Identity { char name[16]; int lanes; };
__global__ void identify(Identity *own) {
#ifdef __HIP_DEVICE_COMPILE__
  *own = {__amdgcn_processor__, warpSize};
#endif
}

// As a mangled name, this would mean `float`.
extern "C" __global__ void f() {}

void devices() {
  int count, lanes, version, grid, block, blocks;
  hipDeviceProp_t device;
  hipFuncAttributes kernel;
  OK(hipGetDeviceCount(&count)); OK(hipSetDevice(0)); OK(hipRuntimeGetVersion(&version));
  OK(hipGetDeviceProperties(&device, 0));
  OK(hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0));
  EXPECT(count == 1 && lanes == device.warpSize && device.maxThreadsPerBlock == 1024);
  Identity *own = managed<Identity>(1);
  identify<<<1, 1>>>(own);
  OK(hipDeviceSynchronize());
  EXPECT(!std::strcmp(std::strtok(device.gcnArchName, ":"), own->name) && lanes == own->lanes);
  EXPECT(device.major == std::atoi(own->name + 3) / (own->name[5] == 'a' ? 10 : 100));
  int major, minor;
  OK(hipDeviceComputeCapability(&major, &minor, 0));
  EXPECT(major == device.major && minor == device.minor);
  EXPECT(device.sharedMemPerBlock == 65536);
  EXPECT(device.multiProcessorCount > 0 && device.cooperativeLaunch && device.managedMemory);
  OK(hipFuncGetAttributes(&kernel, (void *)symbols));
  OK(hipOccupancyMaxPotentialBlockSize(&grid, &block, symbols));
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add, 64, 32768));
  EXPECT(kernel.maxThreadsPerBlock == 128 && block == 128 && grid > 0 && blocks == 2);
}

void kinds_of_memory() {
  int *device, *pinned, *mapped, *pooled;
  size_t before, after, total;
  std::vector<int> own(64, 1);
  OK(hipMemGetInfo(&before, &total)); OK(hipMalloc(&device, 1 << 20)); OK(hipMemGetInfo(&after, &total));
  EXPECT(before - after == 1 << 20);
  OK(hipHostMalloc(&pinned, 256)); OK(hipMallocAsync((void **)&pooled, 256, nullptr));
  OK(hipHostRegister(own.data(), 256, hipHostRegisterMapped));
  OK(hipHostGetDevicePointer((void **)&mapped, own.data(), 0));
  int *both = managed<int>(64);
  OK(hipMemAdvise(both, 256, hipMemAdviseSetReadMostly, 0)); OK(hipMemPrefetchAsync(both, 256, 0));
  for (int *values : {device, pinned, mapped, pooled, both}) {
    OK(hipMemsetD32(values, 40, 64));
    add<<<1, 64>>>(values, 2);
    EXPECT(fetch(values + 63) == 42);
  }
  EXPECT(own[5] == 42 && pinned[5] == 42 && both[5] == 42);
  hipPointerAttribute_t attributes;
  OK(hipPointerGetAttributes(&attributes, both));
  EXPECT(attributes.isManaged && attributes.hostPointer == both);
  OK(hipHostUnregister(own.data())); OK(hipFreeAsync(pooled, nullptr));
  OK(hipHostFree(pinned)); OK(hipFree(device)); OK(hipFree(nullptr));

  hipMemPool_t pool;
  hipMemPoolProps properties = {};
  uint64_t threshold = 99, read_back = 0;
  properties.allocType = hipMemAllocationTypePinned, properties.location.type = hipMemLocationTypeDevice;
  OK(hipMemPoolCreate(&pool, &properties));
  OK(hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, &threshold));
  OK(hipMemPoolGetAttribute(pool, hipMemPoolAttrReleaseThreshold, &read_back));
  OK(hipMallocFromPoolAsync((void **)&pooled, 256, pool, nullptr)); OK(hipMemset(pooled, 1, 256));
  EXPECT(read_back == 99 && fetch(pooled) == 0x01010101);
  OK(hipFreeAsync(pooled, nullptr)); OK(hipMemPoolDestroy(pool));
}

void rectangles() {
  char text[3][4][5], back[3][4][5] = {}, *rows;
  size_t pitch;
  std::iota(&text[0][0][0], &text[0][0][0] + sizeof text, 1);
  OK(hipMallocPitch((void **)&rows, &pitch, 5, 4));
  OK(hipMemcpy2D(rows, pitch, text, 5, 5, 4, hipMemcpyHostToDevice));
  OK(hipMemset2D(rows + pitch + 1, pitch, 99, 2, 2));
  OK(hipMemcpy2DAsync(back, 5, rows, pitch, 5, 4, hipMemcpyDeviceToHost, nullptr)); OK(hipDeviceSynchronize());
  EXPECT(back[0][3][4] == 20 && back[0][2][2] == 99 && back[0][2][3] == 14 && back[0][3][1] == 17);

  hipPitchedPtr box;
  hipMemcpy3DParms in = {}, out = {};
  OK(hipMalloc3D(&box, make_hipExtent(5, 4, 3))); OK(hipMemset3D(box, 88, make_hipExtent(5, 4, 3)));
  in.srcPtr = make_hipPitchedPtr(text, 5, 5, 4), in.dstPtr = box, in.kind = hipMemcpyHostToDevice;
  in.srcPos = make_hipPos(1, 2, 1), in.dstPos = make_hipPos(0, 1, 1), in.extent = make_hipExtent(2, 2, 2);
  out.srcPtr = box, out.dstPtr = make_hipPitchedPtr(back, 5, 5, 4), out.kind = hipMemcpyDeviceToHost;
  out.extent = make_hipExtent(5, 4, 3);
  OK(hipMemcpy3D(&in)); OK(hipMemcpy3D(&out));
  EXPECT(back[1][1][0] == text[1][2][1] && back[2][2][1] == text[2][3][2] && back[2][2][2] == 88);
}

void variables() {
  int factor = 30, got, *address;
  size_t size;
  OK(hipMemcpyToSymbol(HIP_SYMBOL(factors), &factor, 4, 8));
  everywhere += 1;
  hipLaunchKernelGGL(symbols, 1, 1, 0, nullptr);
  OK(hipMemcpyFromSymbol(&got, HIP_SYMBOL(counter), 4, 0, hipMemcpyDeviceToHost));
  OK(hipGetSymbolAddress((void **)&address, HIP_SYMBOL(counter))); OK(hipGetSymbolSize(&size, HIP_SYMBOL(factors)));
  EXPECT(got == 37 && fetch(address) == 37 && size == 16 && everywhere == 18);
}

void streams_and_events() {
  hipStream_t first, second;
  hipEvent_t start, end;
  int *values = managed<int>(64), *flag = managed<int>(2);
  float milliseconds;
  OK(hipStreamCreate(&first)); OK(hipStreamCreateWithFlags(&second, hipStreamNonBlocking));
  OK(hipEventCreate(&start)); OK(hipEventCreate(&end)); OK(hipEventRecord(start, first));
  await<<<1, 1, 0, first>>>(flag);
  add<<<1, 64, 0, first>>>(values, 3);
  OK(hipEventRecord(end, first)); OK(hipStreamWaitEvent(second, end, 0));
  twice<<<1, 64, 0, second>>>(values);
  OK(hipStreamAddCallback(second, [](hipStream_t, hipError_t, void *data) { *(int *)data += 100; }, values, 0));
  EXPECT(hipStreamQuery(second) == hipErrorNotReady && hipEventQuery(end) == hipErrorNotReady);
  add<<<1, 1, 0, hipStreamPerThread>>>(flag, 1);
  OK(hipStreamSynchronize(second)); OK(hipEventElapsedTime(&milliseconds, start, end));
  EXPECT(values[0] == 106 && values[63] == 6 && milliseconds > 0);

  std::vector<std::thread> threads;
  for (int n = 0; n < 4; n++)
    threads.emplace_back([=] { for (int k = 0; k < 25; k++) add<<<1, 64>>>(values, 1); });
  for (auto &thread : threads) thread.join();
  EXPECT(fetch(values + 1) == 106);
  OK(hipEventDestroy(start)); OK(hipStreamDestroy(first));
}

void graphs() {
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t runnable;
  int *values = managed<int>(64), amount = 5, got = 0;
  OK(hipStreamCreate(&stream)); OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  add<<<1, 64, 0, stream>>>(values, 1);
  twice<<<1, 64, 0, stream>>>(values);
  size_t count;
  OK(hipStreamEndCapture(stream, &graph)); OK(hipGraphGetNodes(graph, nullptr, &count));
  OK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  OK(hipGraphLaunch(runnable, stream)); OK(hipGraphLaunch(runnable, stream));
  EXPECT(count == 2 && fetch(values) == 6);

  // The nodes are made in another order than that in which they must run.
  hipGraph_t captured = graph;
  hipGraphNode_t fill, sum, child, copy, host, empty;
  void *arguments[] = {&values, &amount};
  hipKernelNodeParams kernel = {64, nullptr, (void *)add, 1, arguments, 0};
  hipMemsetParams pattern = {values, 4, 1, 0, 10, 64};
  hipHostNodeParams call = {[](void *data) { *(int *)data *= -1; }, &got};
  OK(hipGraphCreate(&graph, 0));
  OK(hipGraphAddKernelNode(&sum, graph, nullptr, 0, &kernel));
  OK(hipGraphAddChildGraphNode(&child, graph, &sum, 1, captured));
  OK(hipGraphAddEmptyNode(&empty, graph, &child, 1));
  OK(hipGraphAddMemcpyNode1D(&copy, graph, &empty, 1, &got, values + 9, 4, hipMemcpyDeviceToHost));
  OK(hipGraphAddHostNode(&host, graph, &copy, 1, &call));
  OK(hipGraphAddMemsetNode(&fill, graph, nullptr, 0, &pattern));
  OK(hipGraphAddDependencies(graph, &fill, &sum, 1));
  OK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  OK(hipGraphLaunch(runnable, stream)); OK(hipStreamSynchronize(stream));
  EXPECT(got == -32);
  amount = 6;
  OK(hipGraphExecKernelNodeSetParams(runnable, sum, &kernel));
  OK(hipGraphLaunch(runnable, stream)); OK(hipStreamSynchronize(stream));
  EXPECT(got == -34);
  OK(hipGraphExecDestroy(runnable));
  OK(hipGraphAddDependencies(graph, &host, &fill, 1));
  EXPECT(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0) == hipErrorInvalidValue);
  OK(hipGraphDestroy(graph));
}

void errors() {
  int *values, own;
  hipModule_t module;
  hipIpcMemHandle_t handle;
  EXPECT(hipMalloc(&values, 1ull << 50) == hipErrorOutOfMemory && !values);
  EXPECT(hipPeekAtLastError() == hipErrorOutOfMemory && hipGetLastError() == hipErrorOutOfMemory);
  EXPECT(hipGetLastError() == hipSuccess);
  EXPECT(std::string(hipGetErrorName(hipErrorInvalidValue)) == "hipErrorInvalidValue");
  OK(hipMalloc(&values, 256));
  EXPECT(hipFree(values + 1) == hipErrorInvalidValue && hipFree(&own) == hipErrorInvalidValue);
  EXPECT(hipMemset(values, 0, 257) == hipErrorInvalidValue);
  EXPECT(hipSetDevice(1) == hipErrorInvalidDevice);
  EXPECT(hipMemcpyToSymbol(&own, &own, 4) == hipErrorInvalidSymbol);
  EXPECT(hipModuleLoad(&module, "no such file") == hipErrorFileNotFound);
  EXPECT(hipModuleLoadData(&module, "no code") == hipErrorInvalidImage);
  add<<<1, 2000>>>(values, 1), f<<<1, 2000>>>();
  EXPECT(hipGetLastError() == hipErrorInvalidConfiguration);
  EXPECT(hipIpcGetMemHandle(&handle, values) == hipErrorNotSupported);
  OK(hipDeviceReset());
  EXPECT(hipFree(values) == hipErrorInvalidValue);
}

int main() {
  devices(), kinds_of_memory(), rectangles(), variables(), streams_and_events(), graphs(), errors();
  return verdict(!failures);
}
