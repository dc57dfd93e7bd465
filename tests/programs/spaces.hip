// One variable in each address space, and pointers to them, in a block of four waves.
#include "check.h"
__device__ int finished;
__constant__ int primes[4] = {2, 3, 5, 7};
__device__ __noinline__ int add_to(int *target, int amount) {
  *target += amount;
  return *target;
}
__device__ __noinline__ int negate(int value) { return -value; }
__device__ __noinline__ int identity(int value) { return value; }
__global__ void spaces(int *out) {
  __shared__ int tile[256];
  int id = threadIdx.x;
  int local = 1000 + id, spare = 5000;
  int *own = &local, *neighbour = &tile[(id + 64) % 256], *slot = out + id;
  const int *prime = &primes[id % 4];
  int (*op)(int) = id < 1000 ? identity : negate;
  tile[id] = 10 * id;
  __syncthreads();
  int seen = *neighbour;
  add_to(own, *prime);
  *slot = op(local + seen);
  __syncthreads();
  if (id == 200) finished = spare;
}
int main() {
  int got[256] = {}, *out;
  OK(hipMalloc(&out, sizeof got));
  OK(hipMemset(out, 0, sizeof got));
  spaces<<<1, 256>>>(out);
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  int host_primes[4] = {2, 3, 5, 7}, wrong = 0;
  for (int id = 0; id < 256; id++)
    if (got[id] != 1000 + id + host_primes[id % 4] + 10 * ((id + 64) % 256))
      wrong++, std::printf("out[%d] is %d\n", id, got[id]);
  return verdict(!wrong);
}
