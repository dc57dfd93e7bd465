// Takes a signal and calls `tick`, again and again until the file that it is given exists.
#include <signal.h>
#include <unistd.h>
volatile int count;
void on_alarm(int signal) { count++; }
void tick(int number) { usleep(2000); }
int main(int argc, char **argv) {
  signal(SIGALRM, on_alarm);
  while (access(argv[1], F_OK) != 0) {
    raise(SIGALRM);
    tick(count);
  }
  raise(SIGALRM);
  return 7;
}
