// Finds HIP while it runs: opener dlopen|dlmopen FILE. A file that has `work` is a plugin.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
  for (; argc > 2; argc -= 2, argv += 2) {
    void *file = strcmp(argv[1], "dlmopen") ? dlopen(argv[2], RTLD_NOW) : dlmopen(LM_ID_NEWLM, argv[2], RTLD_NOW);
    if (!file) return puts(dlerror()), 1;
    int devices = 0, (*work)(int) = dlsym(file, "work"), (*count)(int *) = dlsym(file, "hipGetDeviceCount");
    if (work ? work(1) : count(&devices) || devices != 1) return 2;
  }
  return 0;
}
