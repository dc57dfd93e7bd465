// Prints all that it can learn of how it is run, or crashes in the way that argv[1] names.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;
static int *volatile nowhere;
static struct sigaction before;

static void list(const char *directory) {
  int count = 0;
  for (DIR *open = opendir(directory); readdir(open) || closedir(open);) count++;
  printf("%s has %d entries\n", directory, count);
}

static void show_signals(void) {
  for (int number = 1; number < 32; number++) {
    struct sigaction action;
    unsigned long raw[4];
    sigaction(number, 0, &action), syscall(SYS_rt_sigaction, number, 0, raw, 8);
    printf("%d: %d %x %lx %d\n", number, (unsigned long)action.sa_handler > 1 ? 2 : (int)(long)action.sa_handler,
           action.sa_flags, raw[3], raw[0] == (unsigned long)action.sa_handler);
  }
  stack_t stack;
  sigaltstack(0, &stack);
  printf("stack %p %d %zu\n", stack.ss_sp, stack.ss_flags, stack.ss_size);
}

static void note(int number) { dprintf(1, "handled %d\n", number); }
static void note_and_raise(int number) { note(number), signal(number, SIG_DFL), raise(number); }
static void chain(int number) {
  note(before.sa_handler == SIG_DFL ? number : 0);
  sigaction(number, &before, 0);
}
static void handle(int number, void (*handler)(int), int flags) {
  sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, &before);
}

static void describe(void) {
  char line[999];
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status))
    if (strstr("Trac SigB SigP ShdP SigI NoNe Secc", strndup(line, 4))) fputs(line, stdout);
  fclose(status);
  list("/proc/self/fd"), list("/proc/self/task");
  for (char **variable = environ; *variable; variable++)
    if (strncmp(*variable, "_=", 2)) puts(*variable);
  struct rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  printf("%lu descriptors, children: %d\n", (unsigned long)limit.rlim_cur, wait(0));
  show_signals();
  handle(SIGFPE, note, SA_RESETHAND), handle(SIGBUS, SIG_DFL, SA_NODEFER), signal(SIGSYS, SIG_IGN);
  show_signals();
  fflush(stdout), raise(SIGFPE), raise(SIGSYS);
  execl("/absent", "absent", NULL), printf("%s\n", strerror(errno));
  // A file with no `#!` can be executed, until the kernel has looked into it.
  close(open("empty", O_CREAT | O_WRONLY, 0700)), execl("empty", "empty", NULL), printf("%s\n", strerror(errno));
  fflush(stdout);
  int result = system("exit 3");
  if (!fork()) abort();
  wait(&result), printf("the child has died of %d\n", WTERMSIG(result));
  show_signals();
}

// Dies at any system call that makes a socket.
static void enter_sandbox(void) {
  struct { unsigned short code; unsigned char yes, no; unsigned operand; }
      filter[] = {{0x20}, {0x15, 0, 1, SYS_socket}, {6, 0, 0, 0x80000000}, {6, 0, 0, 0x7fff0000}};
  struct { unsigned short length; void *filter; } program = {4, filter};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_seccomp, 1, 0, &program)) exit(9);
}

static int descend(int depth) { return *(volatile int *)__builtin_alloca(999) = depth, descend(depth + 1) + 1; }
static void *crash(void *unused) { return *nowhere = 1, unused; }
static void *await_crash(void *barrier) { return pthread_barrier_wait(barrier), crash(0); }
static void *end_at_a_line(void *unused) { puts("waiting"), fflush(stdout), getchar(), exit(4); }
static void *idle(void *unused) { return unused; }
static void count(int number) { (void)number; }

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "describe";
  pthread_t thread;
  if (!strcmp(mode, "describe")) return describe(), 5;
  if (!strcmp(mode, "storm")) {
    signal(SIGUSR1, count);
    for (int i = 0; i < atoi(argv[2]); i++) raise(SIGUSR1), pthread_create(&thread, 0, idle, 0), pthread_join(thread, 0);
    return 0;
  }
  if (!strcmp(mode, "thread")) pthread_create(&thread, 0, crash, 0), pause();
  if (!strcmp(mode, "team")) {
    static pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, 0, 8);
    for (int i = 0; i < 7; i++) pthread_create(&thread, 0, await_crash, &barrier);
    await_crash(&barrier);
  }
  if (!strcmp(mode, "race")) {
    puts("waiting"), fflush(stdout), getchar();
    return pthread_create(&thread, 0, crash, 0), usleep(300000), puts("ending"), 0;
  }
  if (!strcmp(mode, "leaderless")) pthread_create(&thread, 0, end_at_a_line, 0), pthread_exit(0);
  if (!strcmp(mode, "data")) close(2), dprintf(open("data", O_CREAT | O_WRONLY, 0600), "data");
  if (!strcmp(mode, "then")) return system(argv[2]), enter_sandbox(), 0;
  if (!strcmp(mode, "overflow")) descend(0);
  if (!strcmp(mode, "abort")) handle(SIGABRT, note, 0), abort();
  if (!strcmp(mode, "trap")) __asm__("int3");
  if (!strcmp(mode, "once")) handle(SIGSEGV, note, SA_RESETHAND);
  if (!strcmp(mode, "raise")) handle(SIGSEGV, note_and_raise, 0);
  if (!strcmp(mode, "chain")) handle(SIGSEGV, chain, 0);
  if (!strcmp(mode, "full")) while (dup(1) >= 0) {}
  if (!strcmp(mode, "sandbox")) enter_sandbox();
  if (!strcmp(mode, "sandboxed-exec")) enter_sandbox(), execl(argv[0], argv[0], "describe", NULL);
  if (!strcmp(mode, "exec")) execl(argv[0], argv[0], "null", NULL);
  crash(0);
}
