// Compiles a kernel with NVRTC, and loads, runs and unloads it twice.
#include "check.h"
#include <dlfcn.h>
#include <vector>
static const char *source =
    "extern \"C\" __global__ void made(int *out, int factor) {\n"
    "  int product = factor * threadIdx.x;\n"
    "  out[threadIdx.x] = product;\n"
    "}\n";
template <class... Arguments> static void nvrtc(const char *name, Arguments... arguments) {
  static void *library = dlopen("libnvrtc.so.13", RTLD_NOW);
  auto function = library ? reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name)) : nullptr;
  if (!function || function(arguments...)) std::printf("%s failed\n", name), std::exit(2);
}
int main() {
  cudaDeviceProp gpu;
  OK(cudaGetDeviceProperties(&gpu, 0));
  char arch[32];
  std::snprintf(arch, sizeof arch, "-arch=sm_%d%d", gpu.major, gpu.minor);
  const char *options[] = {"-G", arch};
  void *program;
  size_t size;
  nvrtc("nvrtcCreateProgram", &program, source, "made.cu", 0, nullptr, nullptr);
  nvrtc("nvrtcCompileProgram", program, 2, options);
  nvrtc("nvrtcGetCUBINSize", program, &size);
  std::vector<char> cubin(size);
  nvrtc("nvrtcGetCUBIN", program, cubin.data());
  int *out, got = 0;
  OK(cudaMalloc(&out, 32 * sizeof *out));
  for (int factor = 2; factor <= 3; factor++) {
    cudaLibrary_t library;
    cudaKernel_t kernel;
    void *arguments[] = {&out, &factor};
    OK(cudaLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    OK(cudaLibraryGetKernel(&kernel, library, "made"));
    OK(cudaLaunchKernel(kernel, 1, 32, arguments));
    OK(cudaMemcpy(&got, out + 7, sizeof got, cudaMemcpyDeviceToHost));
    OK(cudaLibraryUnload(library));
  }
  return verdict(got == 21);
}
