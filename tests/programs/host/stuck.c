// An MPI job in which one rank never reaches a barrier, until the file that is named exists.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
void await_file(const char *path) {
  while (access(path, F_OK)) usleep(100000);
}
int main(int count, char **words) {
  int rank;
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == atoi(words[1])) await_file(words[2]);
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
