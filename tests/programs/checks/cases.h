// Runs the cases that the argument matches, as in @(one|other), or with none all of them.
#pragma once
#include "../check.h"
#include <cstring>
#include <fnmatch.h>
inline struct Case { const char *name; void (*launch)(); } cases[96], *cases_end = cases;
#define CASE(name, ...) static Case name##_case = *cases_end++ = {#name, [] { __VA_ARGS__; }};
#define T int(threadIdx.x)
#ifdef __CUDACC__
#define FOUR_INTS int4
#define FOUR_FLOATS float4
#else
#define FOUR_INTS int __attribute__((ext_vector_type(4)))
#define FOUR_FLOATS float __attribute__((ext_vector_type(4)))
#endif
// The turns of a small loop that take a few thousand instructions.
#ifdef __OPTIMIZE__
#define WORK 1000
#else
#define WORK 60
#endif

template <class Cell = int> Cell *fresh(size_t count) {
  Cell *cells;
  OK(hipMalloc(&cells, count * sizeof(Cell)));
  return cells;
}
template <class Cell = int> Cell *device(size_t count) {
  Cell *cells = fresh<Cell>(count);
  OK(hipMemset(cells, 0, count * sizeof(Cell)));
  return cells;
}
inline int *managed(size_t count) {
  int *cells;
  OK(hipMallocManaged(&cells, count * sizeof(int)));
  return cells;
}
inline int *pinned(size_t count) {
  int *cells;
  OK(hipHostMalloc(&cells, count * sizeof(int)));
  return cells;
}

int main(int argc, char **argv) {
  bool has_run = false;
  for (Case *it = cases; it < cases_end; it++)
    if (argc == 1 || !fnmatch(argv[1], it->name, FNM_EXTMATCH)) it->launch(), has_run = true;
  OK(hipDeviceSynchronize());
  return argc > 2 ? std::atoi(argv[2]) : verdict(has_run);
}
