// Stands in for a libcuda that is new enough. It has one GPU, of the compute capability in the
// variable CAPABILITY, or none if that is 0.
#include <stdlib.h>

static int capability(void) { return atoi(getenv("CAPABILITY")); }

int cudbgGetAPIVersion(unsigned *major, unsigned *minor, unsigned *revision) {
  *major = 13, *minor = 0, *revision = 163;
  return 0;
}

int cuInit(unsigned flags) { return capability() ? 0 : 100; }

int cuDeviceGetCount(int *count) {
  *count = 1;
  return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  *value = attribute == 75 ? capability() / 10 : capability() % 10;
  return 0;
}
