// A libcuda whose debugger API never returns from its first call.
#include <unistd.h>
unsigned cudbgApiClientPid, cudbgApiClientRevision, cudbgSessionId, cudbgDebuggerCapabilities, cudbgIpcFlag;
int cudbgGetAPIVersion(unsigned *major, unsigned *minor, unsigned *revision) {
  *major = 13, *minor = 0, *revision = 163;
  return 0;
}
static int initialize(void) {
  write(2, "initializing\n", 13);
  for (;;) pause();
}
int cudbgGetAPI(unsigned major, unsigned minor, unsigned revision, void **table) {
  static int (*functions[148])(void) = {initialize};
  *table = functions;
  return 0;
}
