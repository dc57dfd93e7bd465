// A rank of a Slurm job, whose kernel is given the rank. It ends once the file that is named exists.
#include "check.h"
#include <unistd.h>
__global__ void stamp(int rank, int *out) {
  int mark = 100 * rank + threadIdx.x;
  out[threadIdx.x] = mark;
}
int main(int, char **words) {
  int rank = std::atoi(std::getenv("SLURM_PROCID")), *out, got;
  OK(hipMalloc(&out, 64 * sizeof *out));
  stamp<<<1, 64>>>(rank, out);
  OK(hipMemcpy(&got, out + 5, sizeof got, hipMemcpyDeviceToHost));
  while (access(words[1], F_OK)) usleep(20000);
  return verdict(got == 100 * rank + 5);
}
