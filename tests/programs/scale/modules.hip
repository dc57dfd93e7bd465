// modules COUNT FILE: loads and runs so many different code objects, then unloads them.
#include "check.h"
#include <fstream>
#include <iterator>
#include <string>
#include <vector>
void finished(int good) {}
int main(int, char **argv) {
  std::ifstream file(argv[2], std::ios::binary);
  const std::string original(std::istreambuf_iterator<char>(file), {});
  int count = std::atoi(argv[1]), got, *sum;
  std::vector<hipModule_t> modules(count);
  OK(hipMalloc(&sum, sizeof got));
  OK(hipMemset(sum, 0, sizeof got));
  for (int n = 0; n < count; n++) {
    char name[20];
    int length = std::sprintf(name, "kernel_%04d", n);
    std::string image = original;
    for (size_t at = 0; (at = original.find("kernel_0000", at)) != original.npos; at++)
      image.replace(at, length, name);
    hipFunction_t kernel;
    OK(hipModuleLoadData(&modules[n], image.data()));
    OK(hipModuleGetFunction(&kernel, modules[n], name));
    void *arguments[] = {&sum, &n};
    OK(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    OK(hipMemcpy(&got, sum, sizeof got, hipMemcpyDeviceToHost));
  }
  for (hipModule_t module : modules) OK(hipModuleUnload(module));
  finished(got == count * (count - 1) / 2);
}
