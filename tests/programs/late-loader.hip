// Reads the code object named by its argument; then loads, runs and unloads it, twice.
#include "check.h"
#include <fstream>
#include <iterator>
#include <vector>
int main(int, char **argv) {
  std::ifstream file(argv[1], std::ios::binary);
  std::vector<char> image(std::istreambuf_iterator<char>(file), {});
  int got[64], *out;
  OK(hipMalloc(&out, sizeof got));
  for (int factor = 2; factor <= 3; factor++) {
    hipModule_t module;
    hipFunction_t late;
    OK(hipModuleLoadData(&module, image.data()));
    OK(hipModuleGetFunction(&late, module, "late"));
    void *arguments[] = {&out, &factor};
    OK(hipModuleLaunchKernel(late, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
    OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
    OK(hipModuleUnload(module));
  }
  return verdict(got[63] == 189);
}
