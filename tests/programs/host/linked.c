// Linked against plugin.c's library.
int plugin_triple(int value);
int main(void) {
  int result = plugin_triple(5);
  return result == 15 ? 0 : 1;
}
