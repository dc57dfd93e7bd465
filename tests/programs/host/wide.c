// Writes to tables too wide for the debug registers, in the way named. Exits with 0 if all went well.
#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
struct { int table[64]; volatile int neighbour; struct stat file; } page __attribute__((aligned(4096)));
struct { int ends[2]; volatile long spins; sigjmp_buf back; } far __attribute__((aligned(4096)));
enum { MANY = 500 };

void spin(void) { for (long i = 0; i < MANY; i++) far.spins++; }

void plain(void) {
  spin();
  for (int i = 0; i < 50; i++) page.neighbour++;
  page.table[40] = 7;
  spin();
  memset(&page.table[1], 1, 4);
  assert(page.neighbour == 50);
}

void calls(void) {
  assert(!pipe(far.ends) && write(far.ends[1], "\5\0\0\0", 4) == 4 && !stat("/", &page.file));
  spin();
  assert(read(far.ends[0], &page.table[2], 4) == 4 && S_ISDIR(page.file.st_mode));
  int status, child = fork();
  if (!child) _exit(page.table[3] = 9);
  assert(wait(&status) == child && WEXITSTATUS(status) == 9 && !system("exit 0"));
  page.table[3] = 4;
}

void *idle(void *unused) { for (;;) usleep(1000); }
void *busy(void *unused) { for (;;) far.spins++; }
void *reader(void *unused) { return (void *)read(far.ends[0], &page.table[6], 4); }
void *writer(void *unused) { return page.table[5] = 55, unused; }

void threads(void) {
  pthread_t all[4];
  void *(*work[])(void *) = {idle, busy, reader, writer}, *count;
  assert(!pipe(far.ends));
  for (int i = 0; i < 4; i++) pthread_create(&all[i], 0, work[i], 0);
  pthread_join(all[3], 0);
  assert(write(far.ends[1], "\6\0\0\0", 4) == 4);
  pthread_join(all[2], &count);
  assert(count == (void *)4);
  spin();
}

int *on_stack;
void handler(int number, siginfo_t *info, void *unused) {
  if (number == SIGSEGV) siglongjmp(far.back, 1);
  on_stack[9] = info->si_value.sival_int;
}

void signals(void) {
  int local[32] = {0};
  on_stack = local;
  struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
  sigaction(SIGUSR1, &action, 0), sigaction(SIGSEGV, &action, 0);
  sigqueue(getpid(), SIGUSR1, (union sigval){.sival_int = 99});
  assert(local[9] == 99 && !mprotect(&page, 4096, PROT_READ));
  if (!sigsetjmp(far.back, 1)) page.table[0] = 1, abort();
  assert(!mprotect(&page, 4096, PROT_READ | PROT_WRITE));
  page.table[0] = 2;
}

void waits(void) {
  dprintf(1, "waiting\n");
  page.table[0] = getchar();
  puts("written");
}

__thread int own[64];
int descend(int depth) {
  volatile char frame[4096] = {1};
  return depth ? descend(depth - 1) + frame[0] : 0;
}

void edges(void) {
  char *lowest = __builtin_alloca(1 << 20);
  on_stack = memset(lowest, 0, 256);
  sem_init((sem_t *)&page.file, 1, 0);
  assert(descend(8) == 8 && write(1, "", 0) == 0);
  assert(sem_timedwait((sem_t *)&page.file, &(struct timespec){0}) < 0);
  on_stack[1] = 1;
  assert(write(1, "", 0) == 0);
  own[2] = 2;
}

int main(int argc, char **argv) {
  if (!strcmp(argv[1], "plain")) plain();
  if (!strcmp(argv[1], "calls")) calls();
  if (!strcmp(argv[1], "threads")) threads();
  if (!strcmp(argv[1], "signals")) signals();
  if (!strcmp(argv[1], "waits")) waits();
  if (!strcmp(argv[1], "edges")) edges();
}
