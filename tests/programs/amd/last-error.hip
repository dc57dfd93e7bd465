// Before HIP 7, a call that succeeds clears the last error.
#include "check.h"
int main() {
  int version, count;
  OK(hipRuntimeGetVersion(&version));
  if (hipSetDevice(1000) == hipSuccess || hipPeekAtLastError() == hipSuccess) return verdict(false);
  OK(hipGetDeviceCount(&count));
  return verdict((hipGetLastError() == hipSuccess) == (version < 70000000));
}
