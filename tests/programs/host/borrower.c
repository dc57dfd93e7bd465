// The child of a `vfork` calls a function while its parent waits in the kernel.
#include <unistd.h>
void in_child(void) {}
int main(void) {
  if (vfork() == 0) {
    in_child();
    _exit(0);
  }
  return 0;
}
