// Managed variables of several kinds, which the host and a kernel write in turn.
#include "check.h"
struct Stock {
  int count;
  double price;
};
__managed__ int tickets = 4;
namespace shop {
__managed__ Stock stock = {1, 2.5};
}
static __managed__ int sold[20] = {7};
__device__ int visits = 5; __shared__ int queue[4];
void open_shop() {
  tickets = 100;
  sold[1] = 8;
  shop::stock.count = 30;
}
__global__ void sell(int *same) {
  int id = queue[threadIdx.x] = threadIdx.x;
  if (id == 2) tickets += 8;
  sold[id + 2] = shop::stock.count + id;
  if (id == 3) shop::stock.price = *same + visits++;
}
int main() {
  int *cursor = (open_shop(), sold);
  sell<<<1, 4>>>(&tickets);
  OK(hipDeviceSynchronize());
  tickets++;
  printf("tickets %d, sold %d and %d, price %g\n", tickets, sold[0], sold[5], shop::stock.price);
  printf("cursor %d\n", int(cursor - sold));
}
