// Loops over long arrays of doubles. dispatch.hpp includes this file once per instruction set.

inline Doubles load(const double* from) {
  Doubles lanes;
  std::memcpy(&lanes, from, kBytes);
  return lanes;
}

// Applies a function of the lanes to every value, in place.
template <Doubles (*kFunction)(Doubles)>
void for_all(double* values, std::ptrdiff_t count) {
  constexpr std::ptrdiff_t kLanes = kBytes / sizeof(double);
  std::ptrdiff_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Doubles lanes = kFunction(load(values + i));
    std::memcpy(values + i, &lanes, kBytes);
  }
  Doubles rest = Doubles{} + 1.0;
  std::memcpy(&rest, values + i, (count - i) * sizeof(double));
  rest = kFunction(rest);
  std::memcpy(values + i, &rest, (count - i) * sizeof(double));
}

// Beyond 700 it stays finite, at a value that no posterior visits.
inline Doubles exp_lanes(Doubles x) {
  const Doubles limit = Doubles{} + 700.0;
  x = limit < x ? limit : x;
  x = -limit > x ? -limit : x;
  Doubles power;
  const Doubles rest = reduced_expm1(x, power);
  return power * rest + power;
}

// For positive x = 2^k m with m near 1, log m = 2 atanh s, where s = (m - 1) / (m + 1).
inline Doubles log_lanes(Doubles x) {
  const Bits root_half = Bits{} + 0x3fe6a09e667f3bcd, one = Bits{} + 0x3ff0000000000000;
  const Bits moved = (Bits)x + (one - root_half);
  const Doubles k = as_computed((Doubles)((moved >> 52) | 0x4330000000000000)) - (0x1p52 + 1023);
  const Doubles m = (Doubles)((moved & 0x000fffffffffffff) + root_half);
  const Doubles s = (m - 1.0) / (m + 1.0), square = s * s;
  Doubles series = Doubles{} + 2.0 / 19;
#pragma GCC unroll 9
  for (int order = 17; order > 0; order -= 2) series = series * square + 2.0 / order;
  return series * s + as_computed(k) * 0x1.62e42fefa39efp-1;
}

// Adds A x to out, for a column-major A. Four columns go at a time, to spare the stores.
inline void add_product(const Block& A, const double* __restrict x, double* __restrict out) {
  std::ptrdiff_t j = 0;
  for (; j + 4 <= A.columns; j += 4) {
    const double *a = A.values + j * A.stride, *b = a + A.stride, *c = b + A.stride;
    const double* d = c + A.stride;
    for (std::ptrdiff_t i = 0; i < A.rows; ++i) {
      out[i] += a[i] * x[j] + b[i] * x[j + 1] + c[i] * x[j + 2] + d[i] * x[j + 3];
    }
  }
  for (; j < A.columns; ++j) {
    for (std::ptrdiff_t i = 0; i < A.rows; ++i) out[i] += A.values[j * A.stride + i] * x[j];
  }
}

// Adds A' x to out.
inline void add_transposed_product(const Block& A, const double* x, double* out) {
  constexpr std::ptrdiff_t kLanes = kBytes / sizeof(double);
  for (std::ptrdiff_t j = 0; j < A.columns; ++j) {
    const double* column = A.values + j * A.stride;
    Doubles sums[4] = {};
    std::ptrdiff_t i = 0;
    for (; i + 4 * kLanes <= A.rows; i += 4 * kLanes) {
#pragma GCC unroll 4
      for (int s = 0; s < 4; ++s) sums[s] += load(column + i + s * kLanes) * load(x + i + s * kLanes);
    }
    double total = sum_lanes<double, kBytes>(sums[0] + sums[1] + sums[2] + sums[3]);
    for (; i < A.rows; ++i) total += column[i] * x[i];
    out[j] += total;
  }
}

constexpr Loops kLoops{to_ball,    pull_back, sweep, for_all<exp_lanes>, for_all<log_lanes>,
                       add_product, add_transposed_product};
