// Known instructions and register contents; with an argument, a word that is no instruction.
#include "check.h"
__global__ void registers(int *out) {
  int id = threadIdx.x, sum;
  asm volatile("s_mov_b32 s40, 0x1234\n v_add3_u32 v30, 7, %0, 0" ::"v"(id) : "s40", "v30");
  asm volatile("s_mov_b32 s41, 0x5678\n s_mov_b32 s41, 1" ::: "s41");
  asm volatile("v_add3_u32 %0, s40, v30, 0" : "=v"(sum));
  out[id] = sum;
}
__global__ void illegal() {
  if (threadIdx.x == 70) asm volatile(".long 0xffffffff");
}
int main(int argc, char **) {
  int got[64], *out;
  OK(hipMalloc(&out, sizeof got));
  if (argc > 1) illegal<<<1, 128>>>();
  registers<<<1, 64>>>(out);
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  std::printf("lanes 2 and 3 gave %d and %d\n", got[2], got[3]);
}
