// A shared library with a global and a thread-local variable.
int plugin_calls;
__thread int plugin_last;
int plugin_triple(int value) {
  plugin_last = value;
  plugin_calls++;
  return 3 * value;
}
