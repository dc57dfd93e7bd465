// Takes the place of libcuda while a recording is replayed: the thread that loads it waits for
// good, as it would for a kernel that is stopped.
#include <unistd.h>
__attribute__((constructor)) static void wait_for_good(void) {
  for (;;) pause();
}
