// Namespaces, classes, virtual calls, templates, lambdas, enums, unions and bitfields.
#include "twin.h"
namespace shapes {
enum class Colour : unsigned char { Red = 1, Green, Blue };
enum Side { Left = -1, Right = 1 };
struct Flags { unsigned low : 3; int signed_part : 5; bool on : 1; unsigned rest : 20; };
union Word { unsigned whole; unsigned char bytes[4]; };
class Shape {
public:
  static constexpr int corners = 4;
  BOTH explicit Shape(int id) : id(id) {}
  BOTH virtual int area() const { return id; }
protected:
  int id;
};
class Box : public Shape {
public:
  BOTH Box(int id, short width) : Shape(id), width(width) {}
  BOTH int area() const override {
    int square = width * width;
    return square + id;
  }
private:
  short width;
};
template <typename T, int N> struct Tuple {
  T items[N];
  BOTH T &operator[](int index) { return items[index]; }
  BOTH T total() const {
    T sum = 0;
    for (const T &item : items)
      sum += item;
    return sum;
  }
};
} // namespace shapes
namespace {
struct Guard {
  int &count;
  BOTH Guard(int &count) : count(count) { count += 100; }
  BOTH ~Guard() { count -= 1; }
};
} // namespace
struct Range { int from, to; };
CALLED int measure(const shapes::Shape &shape, shapes::Colour colour) {
  int area = shape.area();
  return area * int(colour);
}
CALLED int unpack(shapes::Flags flags, shapes::Word word, Range range) {
  int mixed = flags.low + flags.signed_part + word.bytes[1];
  return flags.on ? mixed + range.from : mixed - range.to;
}
template <typename F> CALLED int twice(F step, int start) {
  int once = step(start);
  return step(once);
}
CALLED long work(int t, const int *in) {
  using namespace shapes;
  Colour colour = Colour(1 + t % 3);
  Side side = t & 1 ? Left : Right;
  Flags flags = {unsigned(t & 7), -(t % 9), t > 4, unsigned(in[t])};
  Word word = {0x01020304u + 256 * t};
  Range range = {in[t], in[t + 9]};
  Box box(t, in[2]);
  Tuple<long, 3> tuple = {{t, in[1], -7}};
  tuple[t % 3] += 1L << 35;
  int count = measure(box, colour);
  {
    Guard guard(count);
    int t = in[count & 7];
    count += t * side;
  }
  auto step = [&count, side](int value) {
    int moved = value + side;
    return moved + count;
  };
  count += twice(step, t);
  count += unpack(flags, word, range);
  return count + tuple.total() + range.to;
}
