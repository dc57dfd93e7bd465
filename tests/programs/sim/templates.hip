// A generic sort and reduction, built from class templates and policies.
#include "check.h"
#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>
#include <utility>
#include <vector>

template <class K, class V> struct Entry {
  K key;
  V value;
  __host__ __device__ friend bool operator<(Entry a, Entry b) { return a.key != b.key ? a.key < b.key : a.value < b.value; }
  bool operator==(Entry other) const { return key == other.key && value == other.value; }
};

template <class T> class Buffer {
  T *data_;
  size_t size_;

public:
  explicit Buffer(const std::vector<T> &from) : size_(from.size()) {
    OK(hipMalloc(&data_, size_ * sizeof(T)));
    OK(hipMemcpyHtoD(data_, const_cast<T *>(from.data()), size_ * sizeof(T)));
  }
  ~Buffer() { OK(hipFree(data_)); }
  T *data() { return data_; }
  std::vector<T> read() {
    std::vector<T> to(size_);
    OK(hipMemcpyDtoH(to.data(), data_, size_ * sizeof(T)));
    return to;
  }
};

template <class T, unsigned N> __global__ __launch_bounds__(N) void bitonic(T *all) {
  __shared__ T tile[N];
  unsigned me = threadIdx.x;
  tile[me] = all[blockIdx.x * N + me];
  for (unsigned run = 2; run <= N; run *= 2)
    for (unsigned gap = run / 2; gap; gap /= 2) {
      __syncthreads();
      T mine = tile[me], other = tile[me ^ gap];
      __syncthreads();
      tile[me] = !(me & run) == !(me & gap) ? std::min(mine, other) : std::max(mine, other);
    }
  all[blockIdx.x * N + me] = tile[me];
}

template <class Derived> struct Monoid {
  template <class T, class... Rest> __device__ static T fold(T first, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) return first;
    else return Derived::combine(first, fold(rest...));
  }
};
struct Gcd : Monoid<Gcd> {
  template <class T> __device__ static T combine(T a, T b) { return b ? combine<T>(b, a % b) : a; }
};
template <class M, class T, size_t... I> __global__ void reduce(T *all, std::array<T, 3> scales, std::index_sequence<I...>) {
  T value = M::fold(all[threadIdx.x * sizeof...(I) + I]...);
  for (int gap = warpSize / 2; gap; gap /= 2) value = M::combine(value, __shfl_xor(value, gap));
  all[threadIdx.x] = value * scales[threadIdx.x % 3];
}

template <class K, class V, unsigned N> bool sorts() {
  std::vector<Entry<K, V>> entries(3 * N);
  unsigned state = N;
  for (auto &entry : entries) state = state * 1664525 + 1013904223, entry = {K(int(state) >> 24), V(state % 97)};
  Buffer buffer(entries);
  bitonic<Entry<K, V>, N><<<3, N>>>(buffer.data());
  for (auto first = entries.begin(); first != entries.end(); first += N) std::sort(first, first + N);
  return buffer.read() == entries;
}

int main() {
  std::vector<long> multiples(256);
  for (long n = 0; n < 256; n++) multiples[n] = (n * n + 5) * 6000000042;
  Buffer buffer(multiples);
  reduce<Gcd><<<1, 64>>>(buffer.data(), std::array<long, 3>{1, -2, 3}, std::make_index_sequence<4>());
  return verdict(buffer.read()[61] == -12000000084 && sorts<signed char, short, 32>() &&
                 sorts<double, unsigned char, 256>() && sorts<float, long, 1024>());
}
