// A libcuda with the debugger API of CUDA 12.1.
int cudbgGetAPIVersion(unsigned *major, unsigned *minor, unsigned *revision) {
  *major = 12, *minor = 1, *revision = 133;
  return 0;
}
