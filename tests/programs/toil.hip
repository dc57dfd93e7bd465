// Computes until the file that is named exists, then checks every result. A second argument picks `unusual`.
#include "check.h"
#include <unistd.h>
struct Board { int started, released; unsigned turns[128], values[128]; };
__device__ void toil(volatile Board *board) {
  unsigned id = threadIdx.x, turns = 0, value = 0;
  __syncthreads();
  for (board->started = 1; !board->released; turns++)
    value += 2 * id + 1;
  board->turns[id] = turns, board->values[id] = value;
}
__global__ void usual(Board *board) { toil(board); }
__global__ void unusual(Board *board) { toil(board); }
int main(int count, char **words) {
  volatile Board *board;
  OK(hipHostMalloc((void **)&board, sizeof *board));
  board->started = board->released = 0;
  (count > 2 ? unusual : usual)<<<1, 128>>>(const_cast<Board *>(board));
  while (!board->started) usleep(1000);
  std::puts("toiling");
  std::fflush(stdout);
  while (access(words[1], F_OK)) usleep(20000);
  board->released = 1;
  OK(hipDeviceSynchronize());
  bool good = true;
  for (unsigned id = 0; id < 128; id++) good &= board->values[id] == board->turns[id] * (2 * id + 1);
  return verdict(good);
}
