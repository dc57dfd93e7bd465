// Names its thread and source oddly, and calls the library that its first argument names.
// Then does as the second says, if the others are odd ones, and else starts itself again.
#include "odd.h"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>
#line 11 "s<&\"$#*}' \033[J\n\377.c"
int main(int argc, char **argv) {
  if (argc == 1) return 0;
  prctl(PR_SET_NAME, "t" ODD);
  int (*triple)(int) = dlsym(dlopen(argv[1], RTLD_NOW), "plugin_triple");
  if (argc != 5 || strcmp(argv[3], ODD) || strcmp(argv[4], ">out") || triple(5) != 15) return 1;
  puts("the arguments are whole"), fflush(stdout);
  if (!strcmp(argv[2], "wait")) return getchar() != '\n';
  if (!strcmp(argv[2], "crash")) *(volatile int *)0 = 1;
  execl(argv[0], argv[0], NULL);
  return 2;
}
