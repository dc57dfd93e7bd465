// Opens each of two libraries as ./plugin from its own directory, and leaves before it calls them.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libgen.h>
#include <unistd.h>
int main(int argc, char **argv) {
  int (*triples[2])(int);
  for (int i = 0; i < 2; i++) {
    if (chdir(dirname(argv[i + 1]))) return 2;
    // In one namespace, the loader would take an equal name for the same library.
    void *library = dlmopen(i ? LM_ID_NEWLM : LM_ID_BASE, "./plugin", RTLD_NOW);
    if (!library || chdir("/")) return 2;
    triples[i] = (int (*)(int))dlsym(library, "plugin_triple");
  }
  int sum = triples[0](1);
  return sum + triples[1](2) != 9;
}
