// The least that a debugger does for threads: it hears each start and end, and lets them go on.
// Prints the processor time that this took it, in seconds.
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
int main(int argc, char **argv) {
  int status, thread = fork();
  if (!thread) {
    ptrace(PTRACE_TRACEME, 0, 0, 0);
    return execv(argv[1], argv + 1);
  }
  waitpid(thread, &status, 0);
  ptrace(PTRACE_SETOPTIONS, thread, 0, PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXIT);
  do ptrace(PTRACE_CONT, thread, 0, 0);
  while ((thread = waitpid(-1, &status, __WALL)) > 0);
  printf("%f\n", (double)clock() / CLOCKS_PER_SEC);
}
