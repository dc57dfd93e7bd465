// Calls that fail unseen, and leaks, as in bugs.hip. The cases named ok_* are correct.
#include "cases.h"

__global__ void idle() {}
__global__ __launch_bounds__(64) void narrow() {}
__device__ int table[10];
static int host[128];
// The compiler may make a jump of a function's last call.
#define UNSEEN(name, ...) CASE(name, int *x = device(64); __VA_ARGS__; (void)hipGetLastError())

UNSEEN(long_copy, (void)hipMemcpy(x, host, 512, hipMemcpyHostToDevice))
UNSEEN(long_fill, (void)hipMemset(x + 1, 0, 256))
UNSEEN(long_rows, (void)hipMemcpy2D(host, 64, x, 64, 64, 5, hipMemcpyDeviceToHost))
UNSEEN(long_symbol, (void)hipMemcpyToSymbol(HIP_SYMBOL(table), host, 44))
UNSEEN(freed_copy, OK(hipFree(x)); (void)hipMemcpy(host, x, 4, hipMemcpyDeviceToHost))
UNSEEN(double_free, OK(hipFree(x)); (void)hipFree(x))
UNSEEN(inner_free, (void)hipFree(x + 1))
UNSEEN(host_free, (void)hipFree(host))
UNSEEN(large_block, idle<<<1, 2048>>>())
UNSEEN(empty_grid, idle<<<0, 64>>>())
UNSEEN(launch_bound, narrow<<<1, 128>>>())
CASE(ok_copies, int *x = device(64); OK(hipMemcpy(x, host, 256, hipMemcpyHostToDevice)); OK(hipFree(x)))
CASE(ok_last_word, OK(hipMemset(device(64) + 63, 0, 4)))
CASE(ok_rows, OK(hipMemcpy2D(host, 64, device(61), 64, 52, 4, hipMemcpyDeviceToHost)))
CASE(ok_nothing, OK(hipMemcpy(device(64) + 64, host, 0, hipMemcpyDefault)); OK(hipFree(nullptr)))
CASE(ok_symbol, OK(hipMemcpyToSymbol(HIP_SYMBOL(table), host, 40)))
CASE(ok_launches, idle<<<1, 1024>>>(); narrow<<<1, 64>>>())

CASE(leak, fresh(25); OK(hipFree(fresh(3))))
CASE(leak_in_loop, for (volatile int turn = 0; turn < 3; turn = turn + 1) fresh(2))
CASE(leak_pinned, pinned(1); OK(hipGetLastError()))
CASE(leak_managed, managed(1); OK(hipGetLastError()))
CASE(leak_pitched, void *rows; size_t pitch; OK(hipMallocPitch(&rows, &pitch, 4, 2)))
CASE(ok_freed, OK(hipFree(managed(1))); OK(hipHostFree(pinned(1))))
CASE(ok_freed_in_stream, void *x; OK(hipMallocAsync(&x, 4, 0)); OK(hipFreeAsync(x, 0)))
CASE(ok_reset, fresh(1); OK(hipDeviceReset()))
CASE(ok_freed_at_exit, static int *kept = fresh(1); atexit([] { (void)hipFree(kept); }))
__device__ void *own;
__global__ void allocate() {
#ifndef __gfx1100__ // Debian's `malloc` needs gfx10's clock.
  own = malloc(8);
#endif
}
CASE(ok_kernels_heap, allocate<<<1, 1>>>())
