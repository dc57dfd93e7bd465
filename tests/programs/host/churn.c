// Until a line of input comes: makes and ends threads and processes, queues real-time signals,
// sleeps and reads. Every signal must arrive once with its siginfo, and no call may be cut short.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
enum { BURST = 4 };
static atomic_int is_over, arrivals[BURST];
static atomic_long signals, threads;
static sem_t arrived;
static int pipe_ends[2];

static void check(int holds, const char *what) {
  if (!holds) printf("FAIL: %s\n", what), _exit(1);
}
static void handle(int number, siginfo_t *info, void *context) {
  int value = info->si_value.sival_int;
  check(info->si_code == SI_QUEUE && info->si_pid == getpid(), "a signal has lost its siginfo");
  check(value / BURST == signals / BURST && !arrivals[value % BURST]++, "a signal came twice");
  sem_post(&arrived);
}
static void take_signals(void) {
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, NULL);
}
static void *listen_for_signals(void *unused) {
  take_signals();
  for (;;) pause();
}
static void *send_signals(void *listener) {
  while (!is_over) {
    for (int index = 0; index < BURST; index++) {
      union sigval value = {signals + index};
      check(!(index % 2 ? sigqueue(getpid(), SIGRTMIN + 1, value)
                        : pthread_sigqueue(*(pthread_t *)listener, SIGRTMIN + 1, value)), "sending");
    }
    for (int index = 0; index < BURST; index++) check(!sem_wait(&arrived), "a wait was cut short");
    for (int index = 0; index < BURST; index++) arrivals[index] = 0;
    signals += BURST;
    usleep(300);
  }
  return NULL;
}
void *brief(void *number) {
  take_signals();
  return (void *)(3 * (long)number);
}
static void *make_threads(void *unused) {
  for (; !is_over; threads += 2) {
    pthread_t made[2];
    void *result;
    int status;
    for (long index = 0; index < 2; index++) pthread_create(&made[index], NULL, brief, (void *)index);
    for (long index = 0; index < 2; index++)
      check(!pthread_join(made[index], &result) && (long)result == 3 * index, "a thread's result");
    if (threads % 16 == 0 && fork() == 0) _exit((long)brief((void *)5));
    check(threads % 16 || (wait(&status) > 0 && status == 15 << 8), "a child's status");
    usleep(300);
  }
  return NULL;
}
static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}
static void *sleep_and_write(void *unused) {
  for (long count = 0; !is_over; count++) {
    long start = now();
    check(!usleep(2000) && now() - start >= 2000000, "a sleep was cut short");
    check(write(pipe_ends[1], &count, sizeof count) == sizeof count, "a write");
  }
  close(pipe_ends[1]);
  return NULL;
}
static void *read_counts(void *unused) {
  long count, size;
  for (long due = 0; (size = read(pipe_ends[0], &count, sizeof count)); due++)
    check(size == sizeof count && count == due, "a read was cut short, or made twice");
  return NULL;
}
int main(void) {
  void *(*jobs[])(void *) = {send_signals, make_threads, sleep_and_write, read_counts};
  struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO};
  pthread_t listener, workers[4];
  sigset_t blocked;
  char line;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // lets a sibling attach under Yama
  setbuf(stdout, NULL);
  sigemptyset(&blocked), sigaddset(&blocked, SIGRTMIN + 1), sigprocmask(SIG_BLOCK, &blocked, NULL);
  sigaction(SIGRTMIN + 1, &action, NULL);
  sem_init(&arrived, 0, 0);
  check(!pipe(pipe_ends), "a pipe");
  pthread_create(&listener, NULL, listen_for_signals, NULL);
  for (int job = 0; job < 4; job++) pthread_create(&workers[job], NULL, jobs[job], &listener);
  puts("ready");
  check(read(0, &line, 1) == 1, "the input was cut short");
  is_over = 1;
  // A signal that was lost keeps its sender waiting.
  for (int job = 0; job < 4; job++) pthread_join(workers[job], NULL);
  printf("PASS: %ld signals, %ld threads\n", signals, threads);
}
