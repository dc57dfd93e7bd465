// Built as a code object of its own, which modules.hip copies under other names.
#include <hip/hip_runtime.h>
extern "C" __global__ void kernel_0000(int *sum, int n) { *sum += n; }
