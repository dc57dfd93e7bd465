// Does what its argument names, as a job might: describe, crash, recover, wait, or wait in some other place.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
pthread_barrier_t meeting;
sigjmp_buf recovery;
int *volatile nowhere;
// All that a process inherits and that a server beside it could disturb.
int describe(void) {
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  printf("pid %d\n", getpid());
  for (int fd = 0; fd < 64; fd++)
    if (fcntl(fd, F_GETFD) >= 0) printf("descriptor %d\n", fd);
  for (int number = 1; number < 32; number++) {
    struct sigaction action;
    sigaction(number, NULL, &action);
    printf("signal %d: %d %d\n", number, action.sa_handler == SIG_IGN, sigismember(&blocked, number));
  }
  printf("children: %d\n", wait(NULL));
  for (char **variable = environ; *variable; variable++) puts(*variable);
  return 7;
}
void *crash(void *unused) {
  *nowhere = 1;
  return unused;
}
void recover(int number) { siglongjmp(recovery, number); }
void rest(long id) {
  pthread_barrier_wait(&meeting);
  for (;;) pause();
}
void *worker(void *id) {
  rest((long)id);
  return id;
}
int await_line(void) {
  puts("waiting");
  fflush(stdout);
  return getchar();
}
int main(int count, char **words) {
  pthread_t thread;
  switch (words[count - 1][0]) {
  case 'd': return describe();
  case 'o': return await_line();
  case 'c': return pthread_create(&thread, NULL, crash, NULL) || pthread_join(thread, NULL);
  case 'r':
    signal(SIGSEGV, recover);
    if (!sigsetjmp(recovery, 1)) crash(NULL);
    return 8;
  }
  pthread_barrier_init(&meeting, NULL, 3);
  for (long id = 1; id < 3; id++) pthread_create(&thread, NULL, worker, (void *)id);
  pthread_barrier_wait(&meeting);
  await_line();
  return 0;
}
