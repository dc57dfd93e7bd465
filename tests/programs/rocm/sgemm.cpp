// Multiplies two matrices with rocBLAS, and compares each element with the host's product.
#include <hip/hip_runtime_api.h>
#include <rocblas/rocblas.h>

#include <cstdio>
#include <vector>

int main() {
  const int m = 96, n = 70, k = 45;
  std::vector<float> host[] = {std::vector<float>(m * k), std::vector<float>(k * n), std::vector<float>(m * n)};
  float *device[3], alpha = 2, beta = -1;
  for (int which = 0; which < 3; which++) {
    size_t size = host[which].size();
    for (size_t i = 0; i < size; i++) host[which][i] = int(i * (which + 3) % 17) - 8;
    if (hipMalloc((void **)&device[which], 4 * size) ||
        hipMemcpy(device[which], host[which].data(), 4 * size, hipMemcpyHostToDevice))
      return 1;
  }
  rocblas_handle handle;
  std::vector<float> product(m * n);
  if (rocblas_create_handle(&handle) ||
      rocblas_sgemm(handle, rocblas_operation_none, rocblas_operation_none, m, n, k, &alpha, device[0], m,
                    device[1], k, &beta, device[2], m) ||
      hipMemcpy(product.data(), device[2], 4 * m * n, hipMemcpyDeviceToHost))
    return 2;
  int right = 0;
  for (int column = 0; column < n; column++)
    for (int row = 0; row < m; row++) {
      float sum = 0;
      for (int i = 0; i < k; i++) sum += host[0][row + i * m] * host[1][i + column * k];
      right += product[row + column * m] == alpha * sum + beta * host[2][row + column * m];
    }
  printf("%d of %d elements are right\n", right, m * n);
  return rocblas_destroy_handle(handle);
}
