// Four workers, each with thread-local state, that meet twice and then take turns at a counter.
#include <pthread.h>
#include <stdio.h>
enum { WORKERS = 4, ROUNDS = 25 };
pthread_barrier_t meeting;
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
__thread long mine = -1;
long counter, last_word;
void count(long id, int round) {
  pthread_mutex_lock(&lock);
  counter++;
  pthread_mutex_unlock(&lock);
}
void *worker(void *argument) {
  long id = (long)argument;
  mine = 100 + id;
  pthread_barrier_wait(&meeting);
  pthread_barrier_wait(&meeting);
  for (int round = 0; round < ROUNDS; round++) count(id, round);
  if (id == 2) last_word = mine;
  return NULL;
}
void all_started(void) {}
int main(void) {
  pthread_t threads[WORKERS];
  pthread_barrier_init(&meeting, NULL, WORKERS + 1);
  for (long id = 0; id < WORKERS; id++) pthread_create(&threads[id], NULL, worker, (void *)id);
  pthread_barrier_wait(&meeting);
  all_started();
  pthread_barrier_wait(&meeting);
  for (int id = 0; id < WORKERS; id++) pthread_join(threads[id], NULL);
  return counter == WORKERS * ROUNDS ? 0 : 1;
}
