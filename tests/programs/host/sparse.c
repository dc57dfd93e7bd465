// Reserves much memory and uses little of it, loads the library that its argument names, and crashes.
#include <dlfcn.h>
#include <stddef.h>
#include <sys/mman.h>
const size_t size = 2ul << 30;
int *own, *shared, *secret;
int *reserve(size_t count, int kind) {
  return mmap(NULL, count * sizeof(int), PROT_READ | PROT_WRITE, kind | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}
int main(int argc, char **argv) {
  own = reserve(size, MAP_PRIVATE), shared = reserve(size, MAP_SHARED), secret = reserve(1, MAP_PRIVATE);
  own[0] = 1, own[size - 1] = 2, shared[size - 1] = 3, secret[0] = 4;
  madvise(secret, sizeof *secret, MADV_DONTDUMP);
  if (!dlopen(argv[argc - 1], RTLD_NOW)) return 1;
  __builtin_trap();
}
