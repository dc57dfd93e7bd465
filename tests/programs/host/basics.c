// Calls, a loop, a struct and globals.
#include <stdio.h>
#include <string.h>
struct pair { int first; double second; };
long total;
char label[8] = "start";
int square(int value) {
  int result = value * value;
  return result;
}
double scale(double value, float factor) { return value * factor; }
struct pair make_pair(int first) { return (struct pair){first, first / 2.0}; }
int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) printf("argument %d: <%s>\n", i, argv[i]);
  for (int i = 1; i <= 10; i++) {
    int term = square(i);
    total += term;
  }
  struct pair pair = make_pair(fibonacci(7));
  strcpy(label, "done");
  printf("total %ld, %s\n", total, label);
  return total == 385 && scale(pair.second, 2) == 13 ? 0 : 3;
}
