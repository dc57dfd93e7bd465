// Lines that no single steps would get through in time, and ways to leave them early.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

enum { MANY = 20000000 };
volatile long sum, rung, other_sum;
void rare(long i) { sum = -i; }
void ring(int number) { rung = number; }

long count(volatile long *to, long limit) {
  for (long i = 0; i < limit; i++) *to += 1;
  return *to;
}

void *count_too(void *unused) {
  for (;;) count(&other_sum, 100);
}

int main(int argc, char **argv) {
  pthread_t thread;
  if (argc > 1) pthread_create(&thread, 0, count_too, 0);
  for (long i = 0; i < MANY; i++) sum += 2;
  for (long i = 0; i < MANY; i++) if (i == MANY / 2) rare(i);
  for (long i = 0, pid; i < MANY; i++) if (i == 999) asm volatile("syscall" : "=a"(pid) : "a"(39) : "rcx", "r11");
  signal(SIGALRM, ring), setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 50000}, 0);
  while (!rung) {}
  return count(&sum, MANY) != MANY / 2;
}
