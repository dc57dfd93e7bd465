// Opens ./right in each directory that it is given, comes back, and calls each twice.
#include "check.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>
int main(int count, char **arguments) {
  void (*plugins[8])(int *);
  int *out, home = open(".", O_RDONLY);
  OK(hipMalloc(&out, 8));
  for (int i = 1; i < count; i++) {
    char name[32];
    if (chdir(arguments[i])) return 2;
    // The loader would take an equal name for the same library.
    snprintf(name, sizeof name, "%.*sright", 2 * i, "./././././././");
    plugins[i] = (void (*)(int *))dlsym(dlopen(name, RTLD_NOW), "right");
    if (fchdir(home)) return 2;
  }
  for (int i = count - 1; i > 0; i--) plugins[i](out);
  for (int i = 1; i < count; i++) plugins[i](out);
}
