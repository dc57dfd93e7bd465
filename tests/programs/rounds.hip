// Launches a kernel whose results are known, from one line of input to the next, and twice more.
#include "check.h"
#include <poll.h>
#include <unistd.h>
__device__ int launches;
__global__ void accumulate(int *sums, int turns) {
  int id = blockIdx.x * blockDim.x + threadIdx.x;
  float half = id / 2.0f;
  for (int k = 1; k <= turns; k++)
    sums[id] += k * int(2 * half);
  if (id == 0) launches++;
}
static int rounds, *sums;
static void one_round() {
  accumulate<<<2, 64>>>(sums, 3);
  OK(hipDeviceSynchronize());
  rounds++;
}
int main() {
  int got[128], wrong = 0;
  pollfd input = {0, POLLIN};
  char line;
  setbuf(stdout, NULL);
  puts("ready");
  if (read(0, &line, 1) != 1) return verdict(false);
  OK(hipMalloc(&sums, sizeof got));
  OK(hipMemset(sums, 0, sizeof got));
  while (poll(&input, 1, 1) == 0) one_round();
  one_round(), one_round();
  OK(hipMemcpy(got, sums, sizeof got, hipMemcpyDeviceToHost));
  for (int id = 0; id < 128; id++) wrong += got[id] != 6 * id * rounds;
  return verdict(!wrong);
}
