// The libraries' own views of twelve numbers. The script reads them on the host as it does in a wave.
#include <Kokkos_Core.hpp>
#include <cuda/std/mdspan>
#include <cuda/std/span>
#include <thrust/host_vector.h>

// The members of PyTorch's accessor, which is too large a library to install.
namespace at {
template <class T, unsigned long N> struct TensorAccessor;
template <class Item, class T, unsigned long N, class Index> struct GenericPackedTensorAccessor {
  T* data_;
  Index sizes_[N], strides_[N];
};
}  // namespace at
// A class of the program's own that only has the same name as Kokkos's.
template <class T> struct View {
  T own;
};

int main() {
  namespace cs = cuda::std;
  using Loose = Kokkos::MemoryUnmanaged;
  float cells[12] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  Kokkos::View<float* [4], Kokkos::LayoutRight, Loose> rows(cells, 3);
  Kokkos::View<float**, Kokkos::LayoutLeft, Loose> columns(cells, 3, 4);
  auto strided = Kokkos::subview(rows, Kokkos::ALL, 1);
  auto padded = Kokkos::subview(columns, Kokkos::make_pair(1, 3), Kokkos::ALL);
  cs::mdspan<float, cs::extents<size_t, cs::dynamic_extent, 4>> grid(cells, 3);
  cs::mdspan<float, cs::dextents<int, 2>, cs::layout_left> turned(cells, 3, 4);
  cs::span<float> part(cells + 2, 3);
  thrust::host_vector<float> vector(cells, cells + 12);
  vector.resize(5);
  at::GenericPackedTensorAccessor<at::TensorAccessor<float, 1>, float, 2, int> tensor{cells, {2, 3}, {4, 1}};
  View<int> other{7};
  return 0;
}
