// Starts as many threads as its argument says. Each calls `tick` once, and ends after the laps.
#include <pthread.h>
#include <stdlib.h>
pthread_barrier_t all;
_Atomic long ticks;
void tick(long n) { ticks++; }
void lap(int n) {}
void finished(int good) {}
void *worker(void *n) {
  pthread_barrier_wait(&all);
  tick((long)n);
  pthread_barrier_wait(&all);
  pthread_barrier_wait(&all);
  return 0;
}
int main(int argc, char **argv) {
  long count = atol(argv[1]);
  pthread_t *threads = calloc(count, sizeof *threads);
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 1 << 16);
  pthread_barrier_init(&all, 0, count + 1);
  for (long n = 0; n < count; n++) pthread_create(&threads[n], &small, worker, (void *)n);
  pthread_barrier_wait(&all);
  pthread_barrier_wait(&all);
  for (int n = 0; n < 5; n++) lap(n);
  pthread_barrier_wait(&all);
  for (long n = 0; n < count; n++) pthread_join(threads[n], 0);
  finished(ticks == count);
}
