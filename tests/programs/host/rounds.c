// Three threads do rounds of work whose results are known, from one line of input to the next.
// Then they do some more, and so meet whatever a debugger has left behind.
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#define WORKERS 2
static pthread_barrier_t barrier;
static long rounds, tallies[WORKERS + 1];
static int is_over, forks;
static struct { long cells[64], neighbour, rest[447]; } wide __attribute__((aligned(4096)));

static void check(int holds, const char *what) {
  if (!holds) printf("FAIL: %s\n", what), exit(1);
}
long triangle(long count) {
  long sum = 0;
  for (long k = 1; k <= count; k++) sum += k;
  return sum;
}
long called(long count, double scale) { return usleep(1000) + scale * triangle(count); }
static void tally(long who) { tallies[who] += 3; }
static void lead(long number) {
  long sum = 0;
  for (long k = 0; k < 200; k++) sum += k * number;
  wide.neighbour++;
  wide.cells[number % 64] += sum;
  check(sum == 19900 * number, "a sum");
}
static void spawn(void) {
  int status;
  if (fork() == 0) _exit(triangle(9));
  check(wait(&status) > 0 && status == 45 << 8, "a child's status");
}
static void *work(void *who) {
  for (;;) {
    pthread_barrier_wait(&barrier);
    if (is_over) return NULL;
    check(triangle(100) == 5050, "a worker's sum");
    tally((long)who);
    pthread_barrier_wait(&barrier);
  }
}
static void one_round(void) {
  pthread_barrier_wait(&barrier);
  lead(++rounds);
  tally(0);
  if (forks) spawn();
  pthread_barrier_wait(&barrier);
}
int main(int argc, char **argv) {
  pthread_t workers[WORKERS];
  struct pollfd input = {0, POLLIN};
  char line;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // lets a sibling attach under Yama
  forks = argc > 1;
  setbuf(stdout, NULL);
  puts("ready");
  check(read(0, &line, 1) == 1, "a read");
  pthread_barrier_init(&barrier, NULL, WORKERS + 1);
  for (long who = 1; who <= WORKERS; who++) pthread_create(&workers[who - 1], NULL, work, (void *)who);
  while (poll(&input, 1, 1) == 0) one_round();
  for (int more = 0; more < 64; more++) one_round();
  is_over = 1;
  pthread_barrier_wait(&barrier);
  for (int who = 0; who < WORKERS; who++) pthread_join(workers[who], NULL);
  long total = 0;
  for (int cell = 0; cell < 64; cell++) total += wide.cells[cell];
  check(total == 19900 * triangle(rounds) && wide.neighbour == rounds, "the cells");
  for (int who = 0; who <= WORKERS; who++) check(tallies[who] == 3 * rounds, "a tally");
  check(called(4, 2) == 20, "a call");
  puts("PASS");
}
