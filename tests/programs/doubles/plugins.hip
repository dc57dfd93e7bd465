// Opens each library by a relative name from its own directory, comes back, and calls each twice.
#include "check.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <string>
#include <unistd.h>
int main(int count, char **arguments) {
  void (*plugins[8])(int *);
  int *out, home = open(".", O_RDONLY);
  std::string name = "right";
  OK(hipMalloc(&out, 8));
  for (int i = 1; i < count; i++) {
    std::string path = arguments[i];
    if (chdir(path.erase(path.rfind('/')).c_str())) return 2;
    // The loader would take an equal name for the same library.
    name = "./" + name;
    plugins[i] = (void (*)(int *))dlsym(dlopen(name.c_str(), RTLD_NOW), "right");
    if (fchdir(home)) return 2;
  }
  for (int i = count - 1; i > 0; i--) plugins[i](out);
  for (int i = 1; i < count; i++) plugins[i](out);
}
