// Runs the lines of lines.h, which add the numbers from 1 to COUNT to `sum`.
void finished(int good) {}
int main(void) {
  int sum = 0;
#include "lines.h"
  finished(sum == COUNT * (COUNT + 1) / 2);
}
