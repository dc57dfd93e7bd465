// References, members and captures for conditions to name, and a kernel that calls a function twice.
#include "check.h"
enum Mode { Idle, Busy };
struct Cell { int id; long wide; };
struct View { const int &index; };
struct Tagged { short tag; };
struct Particle : Tagged {
  static constexpr int last = 31;
  int id, hidden;
  Cell cell;
  int &count;
  bool is_ninth;
  int level : 5;
  __device__ Particle(int t, int &count)
      : Tagged{short(-t)}, id(t), hidden(-1), cell{2 * t, 0}, count(count), is_ninth(t == 9), level(t - 16) {}
  __device__ int scaled(int hidden) const {
    return id * hidden;
  }
  __device__ __forceinline__ int inlined() const {
    return id + 1;
  }
  __device__ int captured(int step) {
    auto outer = [&] {
      auto inner = [&] {
        return id + step;
      };
      return inner();
    };
    return outer();
  }
};
__host__ __device__ int visit(const int &index, long &&wide, const Cell &cell, int *&at, const float &part, Mode &mode, View view) {
  return index + int(wide) + cell.id + *at + int(part) + mode + view.index;
}
__host__ __device__ int visit_with(int t) {
  int own = 3 * t, *at = &own;
  Mode mode = t == 12 ? Busy : Idle;
  return visit(t, -t, Cell{t + 100, 1L << 40}, at, t + 0.5f, mode, View{t});
}
__device__ int twice(int v) {
  int w = 2 * v;
  return w;
}
__global__ void kernel(int *out) {
  int t = threadIdx.x, count = t + 50;
  int sum = visit_with(t);
  Particle particle(t, count);
  sum += particle.scaled(t + 200) + particle.inlined() + particle.captured(t + 300);
  int pair = twice(t + 1) + twice(t + 5) + twice(t + 9);
  out[t] = sum + pair;
}
struct Counter {
  int id;
  int doubled() const {
    return 2 * id;
  }
};
int main() {
  int *out, sum = 0;
  OK(hipMalloc(&out, 32 * sizeof(int)));
  kernel<<<1, 32>>>(out);
  OK(hipDeviceSynchronize());
  for (int i = 32; i < 64; i++) sum += visit_with(i) + Counter{i}.doubled();
  return sum == 0;
}
