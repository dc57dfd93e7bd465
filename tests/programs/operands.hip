// Variables of many types for random expressions. Each launch gives them other values.
#include <hip/hip_runtime.h>

#include <cmath>

enum Level { low = -2, high = 70000 };
struct Base {
  short inherited;
};
struct Record : Base {
  unsigned char bytes[4];
  int signed_bits : 5;
  unsigned unsigned_bits : 11;
  union {
    float real;
    unsigned word;
  };
  const Record* self;
};
__device__ long global = -5000000000;
__constant__ float weights[4] = {0.1f, -3, 1e30f, 0};

__device__ unsigned long next(unsigned long& state) {
  state = state * 6364136223846793005ul + 1442695040888963407ul;
  return state ^ state >> 29;
}

__device__ int look(unsigned long seed, const double& referent, const int* numbers) {
  __shared__ int tile[2][4];
  unsigned long state = seed;
  auto some = [&] { return (long)next(state) >> next(state) % 64; };
  signed char c = some();
  unsigned char uc = some();
  short s = some();
  unsigned short us = some();
  int i = some(), small = seed % 4;
  unsigned u = some();
  long l = some();
  unsigned long ul = some();
  bool truth = seed % 2;
  float f = some() / 7.f, odd = seed % 3 == 0 ? NAN : seed % 3 == 1 ? INFINITY : -0.f;
  double d = some() / 1e3;
  Level level = seed % 2 ? low : high;
  Record record;
  record.inherited = some(), record.signed_bits = some(), record.unsigned_bits = some();
  record.real = some() / 3.f, record.self = &record;
  for (int k = 0; k < 4; k++) record.bytes[k] = some(), tile[0][k] = some(), tile[1][k] = k;
  return c + uc + s + us + i + small + u + l + ul + truth + f + odd + d + level + referent +
         numbers[0] + record.word + tile[0][small] + global + weights[small];
}

__global__ void operands(unsigned long seed, int* numbers) {
  double real = seed * 0.3 - 1;
  for (int k = 0; k < 4; k++) numbers[k] = (seed - 3) << 8 * k;
  numbers[4] = look(seed, real, numbers);
}

int main() {
  int* numbers;
  if (hipMalloc(&numbers, 5 * sizeof(int))) return 1;
  for (unsigned long seed = 0; seed < 10; seed++) operands<<<1, 1>>>(seed, numbers);
  return hipDeviceSynchronize();
}
