// Two ranks exchange a message large enough to be copied straight between them. Rank 1 crashes if given an argument.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
  static int values[1 << 18];
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  values[99] = rank + 7;
  MPI_Bcast(values, 1 << 18, MPI_INT, 1, MPI_COMM_WORLD);
  if (rank == 0) printf("%d\n", values[99]), fflush(stdout);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1 && argc > 1) *(volatile int *)0 = 1;
  return MPI_Finalize();
}
