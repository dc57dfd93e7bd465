// Loops until a debugger sets `released`. With an argument, it blocks SIGINT first.
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
volatile int released;
int finale(void) { return puts("released") < 0; }
int main(int argc, char **argv) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // lets a sibling attach under Yama
  sigset_t interrupt;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  if (argc > 1) sigprocmask(SIG_BLOCK, &interrupt, NULL);
  puts("spinning");
  fflush(stdout);
  while (!released) {}
  return finale();
}
