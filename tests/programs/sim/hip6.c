// A program linked as ROCm 6 links it. With STUB, the library to link it against.
#include <stdio.h>
int hipGetDevicePropertiesR0600(void *properties, int device);
const char *hipGetErrorString(int error);
#ifdef STUB
int hipGetDevicePropertiesR0600(void *properties, int device) { return 100; }
const char *hipGetErrorString(int error) { return "stub"; }
#else
int main(void) {
  union { char bytes[1472]; int words[368]; } properties;
  int error = hipGetDevicePropertiesR0600(&properties, 0);
  printf("%s: %s has %d lanes\n", hipGetErrorString(error), properties.bytes + 1160, properties.words[77]);
}
#endif
