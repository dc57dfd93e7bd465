// Every kind of branch and loop, taken differently by neighbouring lanes.
#include "twin.h"
CALLED int gcd(int a, int b) {
  if (b == 0)
    return a;
  int below = gcd(b, a % b);
  return below + (a > 1000);
}
BOTH inline int clamp(int value, int low, int high) {
  if (value < low)
    return low;
  else if (value > high)
    return high;
  return value;
}
CALLED int search(const int *in, int wanted) {
  for (int row = 0; row < 3; row++) {
    for (int column = 0; column < 3; column++) {
      int found = in[3 * row + column];
      if (found == wanted)
        return 10 * row + column;
      if (found > wanted + 2)
        break;
    }
  }
  return -1;
}
CALLED long work(int t, const int *in) {
  int sum = 0;
  if (t & 1) {
    int odd = in[t] * 3;
    sum += odd;
  } else if (t & 2) {
    int even = in[t + 1];
    sum -= even;
  } else {
    sum = 7;
  }
  for (int k = 0; k < t % 4; k++) {
    if (k == 1)
      continue;
    sum += in[k];
  }
  int turns = t % 3;
  do {
    sum += turns;
    turns--;
  } while (turns > 0);
  switch (t % 5) {
  case 0:
    sum += 100;
    break;
  case 1:
    sum += 200;
  case 2:
    sum += 300;
    break;
  default:
    sum *= 2;
  }
  while (true) {
    if (sum % 4 == 0)
      break;
    sum++;
  }
  bool either = t < 2 ||
                (in[t] > 5 &&
                 sum > 100);
  int chosen = either ? clamp(sum, 0, 250)
                      : gcd(t + 12, 8);
  if (t == 6)
    goto done;
  sum += search(in, t);
  while (turns < 2) turns += in[0];
done:
  return sum + chosen + turns;
}
