// What nvcc describes as C: inheritance, enumerations and namespaces.
enum class Mode : char { Off, Fast, Exact };
enum Color { Red, Green = 5, Ink = -3 };
namespace lib {
enum Level { Low, High };
enum class Phase { Solid, Gas };
__device__ short knob = -5;
namespace deep { static __device__ int hidden = 3; }
template <class T> __device__ T preset = 8;
template <class T> struct Box { T item; enum State { Shut, Open } state; };
struct Token {
  enum Kind { Word, Number } kind;
  int length;
  __device__ int weigh() {
    return length + kind + knob; // in a method
  }
};
}
namespace { enum Secret { Kept, Told }; }
struct Empty {};
struct Plain { int plain; };
struct Shape { int id; __device__ virtual int area() { return 0; } };
class Square : Plain, public Shape, Empty {
  int side;
public:
  __device__ Square(int t) : side(3) { plain = 11; id = t; }
  __device__ int area() override {
    return side * side + plain + id; // with private and multiple bases
  }
};
struct Parcel : lib::Box<int>, lib::Token { int stamp; };
struct Root { int root; };
struct Left : virtual Empty, virtual Root {
  int left;
  __device__ int climb() {
    return left + root; // with a virtual base, which is not where it is in a Left alone
  }
};
struct Right : virtual Root { int right; };
struct Diamond : Left, Right { int own; };
template <class... T> __device__ __noinline__ void keep(T &...) {}
__device__ __noinline__ int other() { enum Step { First = 10, Spare } step = First; keep(step); return step; }

__global__ void build(int *out) {
  int t = threadIdx.x;
  Square square(t); Shape *shape = &square;
  Parcel parcel; parcel.item = 21; parcel.state = Parcel::Open; parcel.kind = Parcel::Number; parcel.length = 22;
  Diamond diamond; diamond.root = 31; diamond.left = 32; diamond.right = 33; diamond.own = 34;
  Right *right = &diamond;
  Mode mode = Mode::Exact; Color color = Ink; lib::Level level = lib::High; lib::Phase phase = lib::Phase::Gas;
  Secret secret = Told;
  enum Step { First, Second } step = First;
  enum class Turn { Mine, Yours } turn = Turn::Yours;
  out[t] = shape->area(); // stop
  out[t] += parcel.weigh();
  out[t] += diamond.climb() + other() + lib::deep::hidden++ + lib::preset<int>;
  keep(square, shape, parcel, diamond, right, mode, color, level, phase, secret, step, turn);
}

// Its `Second` is not that of `build`.
__global__ void rival(int *out) { enum Place { Second = 2 } place = Second; keep(out, place); }

int main() {
  int *out;
  cudaMalloc(&out, 16);
  build<<<1, 4>>>(out);
  return cudaDeviceSynchronize();
}
