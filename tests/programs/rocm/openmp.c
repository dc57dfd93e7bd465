// A target region with a reduction. With an argument, its last iteration stores past the end of the array.
#include <omp.h>
#include <stdio.h>

int main(int argc, char **argv) {
  int squares[100], count = 100 + (argc > 1), on_host = 1;
  long sum = 0;
#pragma omp target teams distribute parallel for map(from : squares) map(tofrom : on_host) reduction(+ : sum)
  for (int i = 0; i < count; i++) {
    volatile int square = i * i;
    squares[i] = square;
    sum += square;
    if (i == 0) on_host = omp_is_initial_device();
  }
  printf("on the %s: sum = %ld, squares[99] = %d\n", on_host ? "host" : "device", sum, squares[99]);
}
