// For -mprintf-kind=buffered, whose allocator Debian's device libraries lack.
#include "check.h"
using Buffer = __attribute__((address_space(1))) char *;
extern "C" __device__ __attribute__((used)) Buffer __printf_alloc(unsigned) {
  return ((Buffer *)(size_t)__builtin_amdgcn_implicitarg_ptr())[9];
}
__global__ void hello() { printf("%d\n", 1); }
int main() { hello<<<1, 1>>>(); }
