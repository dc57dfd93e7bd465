// Loads, calls and unloads the library named by its argument, twice.
#include <dlfcn.h>
int main(int argc, char **argv) {
  int sum = 0;
  for (int round = 1; round <= 2; round++) {
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library) return 2;
    int (*triple)(int) = (int (*)(int))dlsym(library, "plugin_triple");
    sum += triple(round);
    dlclose(library);
  }
  return sum == 9 ? 0 : 1;
}
