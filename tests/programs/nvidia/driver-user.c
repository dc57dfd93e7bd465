// Loads the driver, then spins until a debugger sets `released`.
#include <dlfcn.h>
#include <stdio.h>
volatile int released;
int main(void) {
  unsigned *is_debugged = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cudbgIpcFlag");
  puts("spinning");
  fflush(stdout);
  while (!released) {}
  return *is_debugged;
}
