// Compiles a kernel while it runs. With an argument, the last thread stores past the end of the array.
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

static const char *HEADER = "__device__ int cube(int x) { return x * x * x; }\n";
static const char *KERNEL = R"(#include "cube.h"
extern "C" __global__ void cubes(int *out, int count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) {
    int value = cube(index) + OFFSET;
    out[index] = value;
  }
}
)";

static void require(int status, const char *what) {
  if (status != 0) {
    fprintf(stderr, "%s failed with %d\n", what, status);
    exit(1);
  }
}

static hipFunction_t compile() {
  hiprtcProgram program;
  const char *name = "cube.h", *options[] = {"-g", "-O0", "-DOFFSET=7"};
  require(hiprtcCreateProgram(&program, KERNEL, "cubes.hip", 1, &HEADER, &name), "creating");
  require(hiprtcCompileProgram(program, 3, options), "compiling");
  size_t size;
  require(hiprtcGetCodeSize(program, &size), "sizing");
  std::vector<char> code(size);
  require(hiprtcGetCode(program, code.data()), "fetching");
  require(hiprtcDestroyProgram(&program), "destroying");
  hipModule_t module;
  hipFunction_t kernel;
  require(hipModuleLoadData(&module, code.data()), "loading");
  require(hipModuleGetFunction(&kernel, module, "cubes"), "finding");
  return kernel;
}

int main(int argc, char **) {
  int results[100], *out, count = 100 + (argc > 1);
  require(hipMalloc((void **)&out, sizeof results), "allocating");
  void *arguments[] = {&out, &count};
  require(hipModuleLaunchKernel(compile(), 2, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr), "launching");
  require(hipMemcpy(results, out, sizeof results, hipMemcpyDeviceToHost), "copying");
  printf("results[3] = %d, results[99] = %d\n", results[3], results[99]);
}
