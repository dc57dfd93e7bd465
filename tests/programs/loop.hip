// Two launches of a loop in three blocks of two waves; and, with an argument, a bad instruction.
#include "check.h"
__global__ void triangle(int *out, int turns) {
  int id = blockIdx.x * blockDim.x + threadIdx.x;
  int sum = 0;
  for (int k = 1; k <= turns; k++) {
    sum += k * id;
  }
  out[id] = sum;
}
__global__ void registers(int *out) {
  asm volatile("s_mov_b32 s40, 0x1234\n v_add_u32 v30, 7, %0" ::"v"(threadIdx.x) : "s40", "v30");
  asm volatile("s_nop 0");
  asm volatile("v_add_u32 %0, s40, v30" : "=v"(out[threadIdx.x]));
}
__global__ void illegal() {
  if (threadIdx.x == 70) asm volatile(".long 0xffffffff");
}
int main(int argc, char **) {
  int got[384], *out;
  OK(hipMalloc(&out, sizeof got));
  if (argc > 1) illegal<<<1, 128>>>();
  triangle<<<3, 128>>>(out, 4);
  triangle<<<3, 128>>>(out, 5);
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  bool good = got[383] == 15 * 383;
  registers<<<1, 64>>>(out);
  OK(hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost));
  std::printf("registers gave %d and %d\n", got[2], got[3]);
  return verdict(good);
}
