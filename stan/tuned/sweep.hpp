// One pass over the rows for the likelihood and its gradient. dispatch.hpp includes this file once
// per instruction set, with the vector width kBytes and the block height kRows defined.
//
// Neurons lie along the vector lanes. A block of rows goes forward and then straight back, while
// the slopes of its activations are still in the first-level cache.

typedef float Floats __attribute__((vector_size(kBytes), may_alias));
typedef double Doubles __attribute__((vector_size(kBytes), may_alias));
typedef std::uint64_t Bits __attribute__((vector_size(kBytes)));

// tanh_lanes takes its argument times this, which the weights absorb.
template <typename T>
constexpr double kTanhScale = sizeof(T) == sizeof(float) ? 0.05202288167729588 : 1;

// A minimax rational fit on [-9, 9], relative error 2.2e-8; beyond 9, tanh rounds to 1. Multipliers
// limit the sweep, so the fit is split into a constant and a remainder, and scaled to be monic.
inline Floats tanh_lanes(Floats x) {
  const Floats limit = Floats{} + float(9 * kTanhScale<float>);
  x = limit < x ? limit : x;
  x = -limit > x ? -limit : x;
  const Floats s = x * x;
  const Floats above = ((s + 5.508962097e-1f) * s + 6.142128487e-2f) * s + 1.298585230e-3f;
  const Floats below
      = (((s + 1.141205451f) * s + 2.429714137e-1f) * s + 1.186550476e-2f) * s + 6.873806071e-5f;
  return x * (above / below + 3.305175702e-1f);
}

// Under -ffast-math a compiler may regroup sums, and would cancel one that is there to round.
inline Doubles as_computed(Doubles x) {
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__)
  asm("" : "+m"(x));
#endif
  return x;
}

// Returns expm1(r) and sets power to 2^k, where x = k log(2) + r and |r| <= log(2) / 2.
inline Doubles reduced_expm1(Doubles x, Doubles& power) {
  // Adding 1.5 * 2^52 rounds to an integer, which lands in the low bits.
  const double shift = 0x1.8p52, log2_high = 0x1.62e42fp-1, log2_low = 0x1.df473de6af279p-26;
  const Doubles shifted = as_computed(x * (1 / (log2_high + log2_low)) + shift);
  const Doubles k = as_computed(shifted - shift);
  const Doubles r = as_computed(x - k * log2_high) - k * log2_low;
  power = (Doubles)(((Bits)shifted + 1023) << 52);
  double coefficient = 1 / 6227020800.0;  // 1 / 13!
  Doubles series = Doubles{} + coefficient;
#pragma GCC unroll 12
  for (int order = 13; order > 1; --order) {
    coefficient *= order;
    series = series * r + coefficient;
  }
  return series * r;
}

// tanh x = m / (m + 2) with m = expm1(2x) = 2^k expm1(r) + 2^k - 1.
inline Doubles tanh_lanes(Doubles x) {
  const Doubles limit = Doubles{} + 20.0;
  x = limit < x ? limit : x;
  x = -limit > x ? -limit : x;
  Doubles power;
  const Doubles rest = reduced_expm1(2.0 * x, power);
  const Doubles m = power * rest + as_computed(power - 1.0);
  return m / (m + 2.0);
}

// By halves, since a compiler may not reorder a floating-point sum by itself.
template <typename T, int kSize, typename Vector>
inline T sum_lanes(Vector lanes) {
  if constexpr (kSize == 2 * sizeof(T)) {
    return lanes[0] + lanes[1];
  } else {
    typedef T Half __attribute__((vector_size(kSize / 2)));
    Half halves[2];
    std::memcpy(halves, &lanes, kSize);
    return sum_lanes<T, kSize / 2>(halves[0] + halves[1]);
  }
}

// A group is as many neurons as fill a vector.
template <typename T>
inline std::ptrdiff_t count_groups(const Network& network) {
  constexpr std::ptrdiff_t kLanes = kBytes / sizeof(T);
  return (network.neurons + kLanes - 1) / kLanes;
}

// kAbreast groups of neurons go together: they share each input's load, and hide each other's latency.
template <typename T, typename Vector, bool kSquaredRelu, Way kWay, int kAbreast = 1>
Sums sweep_rows(const Network& network, double* gradient) {
  constexpr std::ptrdiff_t kLanes = kBytes / sizeof(T);
  constexpr int kTile = kAbreast * kRows;  // place t of a tile is group t / kRows at row t % kRows
  constexpr std::ptrdiff_t kRowsPerFlush = 256;  // so that rounding does not grow with the rows
  const std::ptrdiff_t n = network.rows, d = network.inputs, K = network.neurons;
  const std::ptrdiff_t groups = count_groups<T>(network);

  const double scale = network.gain * (kSquaredRelu ? 1 : kTanhScale<T>);
  const bool intercept = std::count(network.X, network.X + n, 1.0) == n;

  // Lanes past the last neuron keep a zero sign, and rows past the last a zero residual.
  T* memory = scratch<T>(groups * (2 * d + 1 + kRows) * kLanes + d * kRows);
  Vector* __restrict weights = reinterpret_cast<Vector*>(memory);  // [group][input]
  Vector* __restrict partial = weights + groups * d;               // [group][input]
  Vector* __restrict signs = partial + groups * d;                 // [group]
  T* __restrict block = reinterpret_cast<T*>(signs + groups * (1 + kRows));  // [input][row]
  for (std::ptrdiff_t g = 0; kWay != Way::kBack && g < groups; ++g) {
    const std::ptrdiff_t used = std::min(kLanes, K - g * kLanes);
    std::copy_n(network.signs + g * kLanes, used, reinterpret_cast<T*>(signs + g));
    for (std::ptrdiff_t j = 0; j < d; ++j) {
      T* lanes = reinterpret_cast<T*>(weights + g * d + j);
      const double* source = network.weights + j * K + g * kLanes;
      for (std::ptrdiff_t lane = 0; lane < used; ++lane) lanes[lane] = scale * source[lane];
    }
  }

  Sums sums;
  const double inverse_noise = 1 / network.noise;
  for (std::ptrdiff_t first = 0; first < n; first += kRows) {
    const int height = std::min<std::ptrdiff_t>(kRows, n - first);
    Vector* __restrict slopes  // [group][row]
        = network.slopes ? static_cast<Vector*>(network.slopes) + first * groups : signs + groups;
    for (std::ptrdiff_t j = 0; j < d; ++j) {
      const double* column = network.X + j * network.X_stride + first;
      if (height == kRows) {
        for (int i = 0; i < kRows; ++i) block[j * kRows + i] = column[i];
      } else {
        for (int i = 0; i < kRows; ++i) block[j * kRows + i] = i < height ? column[i] : 0;
      }
    }

    Vector total[kRows] = {};
    for (std::ptrdiff_t g = 0; kWay != Way::kBack && g < groups; g += kAbreast) {
      Vector inner[kTile];
#pragma GCC unroll 16
      for (int t = 0; t < kTile; ++t) inner[t] = intercept ? weights[(g + t / kRows) * d] : Vector{};
      for (std::ptrdiff_t j = intercept; j < d; ++j) {
#pragma GCC unroll 16
        for (int t = 0; t < kTile; ++t) {
          inner[t] += weights[(g + t / kRows) * d + j] * block[j * kRows + t % kRows];
        }
      }
#pragma GCC unroll 16
      for (int t = 0; t < kTile; ++t) {
        const Vector sign = signs[g + t / kRows];
        if constexpr (kSquaredRelu) {
          const Vector positive = Vector{} > inner[t] ? Vector{} : inner[t];
          total[t % kRows] += sign * (positive * positive);
          slopes[g * kRows + t] = positive + positive;
        } else {
          const Vector value = tanh_lanes(inner[t]);
          total[t % kRows] += sign * value;
          slopes[g * kRows + t] = T(1) - value * value;
        }
      }
    }

    T residuals[kRows] = {};
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      if (i < height && kWay == Way::kForward) {
        network.values[first + i] = network.outer_weight * sum_lanes<T, kBytes>(total[i]);
      } else if (i < height && kWay == Way::kBack) {
        residuals[i] = network.values[first + i];
      } else if (i < height) {
        const double neurons = sum_lanes<T, kBytes>(total[i]);
        const double residual
            = (network.y[first + i] - network.outer_weight * neurons) * inverse_noise;
        sums.squared_residual += residual * residual;
        sums.residual_times_neurons += residual * neurons;
        residuals[i] = residual;
      }
    }

    if (kWay == Way::kForward) continue;

    // The residuals go into the inputs once, rather than into the slopes of every group.
    for (std::ptrdiff_t j = 0; j < d; ++j) {
      for (int i = 0; i < kRows; ++i) block[j * kRows + i] *= residuals[i];
    }
    for (std::ptrdiff_t g = 0; g < groups; g += kAbreast) {
      Vector held[kTile];
#pragma GCC unroll 16
      for (int t = 0; t < kTile; ++t) held[t] = slopes[g * kRows + t];
      for (std::ptrdiff_t j = 0; j < d; ++j) {
        Vector sum[kAbreast];
        for (int a = 0; a < kAbreast; ++a) sum[a] = partial[(g + a) * d + j];
#pragma GCC unroll 16
        for (int t = 0; t < kTile; ++t) sum[t / kRows] += held[t] * block[j * kRows + t % kRows];
        for (int a = 0; a < kAbreast; ++a) partial[(g + a) * d + j] = sum[a];
      }
    }

    if ((first + kRows) % kRowsPerFlush == 0 || first + kRows >= n) {
      for (std::ptrdiff_t g = 0; g < groups; ++g) {
        const std::ptrdiff_t used = std::min(kLanes, K - g * kLanes);
        for (std::ptrdiff_t j = 0; j < d; ++j) {
          const T* lanes = reinterpret_cast<const T*>(partial + g * d + j);
          double* target = gradient + j * K + g * kLanes;
          for (std::ptrdiff_t lane = 0; lane < used; ++lane) target[lane] += lanes[lane];
          partial[g * d + j] = Vector{};
        }
      }
    }
  }
  return sums;
}

// Only the usual case goes in pairs, since each version adds to the time that compiling takes.
template <Way kWay>
Sums sweep_way(const Network& network, bool single, double* gradient) {
  if (!single) {
    return network.squared_relu ? sweep_rows<double, Doubles, true, kWay>(network, gradient)
                                : sweep_rows<double, Doubles, false, kWay>(network, gradient);
  }
  if (network.squared_relu) return sweep_rows<float, Floats, true, kWay>(network, gradient);
  return count_groups<float>(network) % 2
             ? sweep_rows<float, Floats, false, kWay>(network, gradient)
             : sweep_rows<float, Floats, false, kWay, 2>(network, gradient);
}

inline Sums sweep(const Network& network, Way way, bool single, double* gradient) {
  if (way == Way::kFused) return sweep_way<Way::kFused>(network, single, gradient);
  return way == Way::kForward ? sweep_way<Way::kForward>(network, single, gradient)
                              : sweep_way<Way::kBack>(network, single, gradient);
}
