// Two children each run a kernel: one that is forked before CUDA starts, and one that is a new program.
#include <cstdio>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

__global__ void work(int rank) {
  int doubled = 2 * rank;
  printf("rank %d has %d\n", rank, doubled);
}

static int run(int rank) {
  work<<<1, 1>>>(rank);
  return cudaDeviceSynchronize();
}

int main(int argc, char **argv) {
  if (argc > 1) return run(2);
  int status, failures = 0;
  dlopen("libcuda.so.1", RTLD_NOW);
  if (fork() == 0) return run(1);
  failures += wait(&status) < 0 || status;
  failures += run(0);
  if (fork() == 0) execl(argv[0], argv[0], "child", nullptr);
  failures += wait(&status) < 0 || status;
  puts(failures ? "FAIL" : "PASS");
}
