// One of many units of a program. Copies of it get another number in its namespace.
#include <hip/hip_runtime.h>
extern void (*launchers[])(int *);
extern int launcher_count;
namespace unit_0000 {
__device__ int value = 7;
__global__ void kernel(int *sum) { *sum += value; }
// A real unit has many functions of the host's too.
template <int N> int ballast() { return N ? ballast<N ? N - 1 : 0>() : 0; }
void launch(int *sum) { kernel<<<1, 1 + ballast<300>()>>>(sum); }
bool is_known = (launchers[launcher_count++] = launch);
} // namespace unit_0000
