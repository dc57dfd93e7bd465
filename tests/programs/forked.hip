// A child process launches the kernel, and its parent waits for it.
#include "check.h"
#include <sys/wait.h>
#include <unistd.h>
__global__ void cube(int *out) {
  int id = threadIdx.x;
  out[id] = id * id * id;
}
int main() {
  int status, got[64], *out;
  if (fork() != 0) return wait(&status) < 0 || status != 0;
  OK(hipMalloc(&out, sizeof got));
  cube<<<1, 64>>>(out);
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  return verdict(got[5] == 125);
}
