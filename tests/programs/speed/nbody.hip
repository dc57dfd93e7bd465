// ../nbody.hip with 8,192 bodies.
#include "race.h"
__host__ inline float inverse_root(float x) { return 1 / std::sqrt(x); }
__device__ inline float inverse_root(float x) { return rsqrtf(x); }
__host__ __device__ inline float attraction(const float4 *body, int i, int n) {
  float4 me = body[i];
  float pull = 0;
  for (int j = 0; j < n; j++) {
    float dx = body[j].x - me.x, dy = body[j].y - me.y;
    float d2 = dx * dx + dy * dy + 0.01f;
    pull += body[j].w * inverse_root(d2) / d2;
  }
  return sqrtf(pull) + expf(-me.x) + sinf(me.y) + logf(1 + fabsf(me.x)) + fmaxf(powf(me.w, 1.5f), floorf(me.y));
}
__global__ void nbody(const float4 *body, float *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = attraction(body, i, n);
}
int main() {
  const int n = 8192;
  std::vector<float4> body(n);
  std::vector<float> want(n);
  for (int i = 0; i < n; i++) body[i] = make_float4(i % 128 * 0.1f, i / 128 * 0.2f, 0, 1 + i % 3);
  float4 *bodies = on_device(body);
  float *out = on_device(want);
  return race(out, want, 1e-4, [&] { nbody<<<n / 64, 64>>>(bodies, out, n); }, [&] {
    for (int i = 0; i < n; i++) want[i] = attraction(body.data(), i, n);
  });
}
