// Raises SIGUSR1 and exits with the sum of the signals it handled; or, by argument, "crash"es or "abort"s.
#include <signal.h>
#include <stdlib.h>
volatile sig_atomic_t handled;
void handler(int number) { handled += number; }
int main(int argc, char **argv) {
  char mode = argc > 1 ? argv[1][0] : 0;
  signal(SIGUSR1, handler);
  signal(SIGUSR2, handler);
  if (mode == 'c') *(volatile int *)16 = 1;
  if (mode == 'a') abort();
  raise(SIGUSR1);
  return handled;
}
