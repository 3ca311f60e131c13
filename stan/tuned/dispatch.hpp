// Builds the loops of ball.hpp, sweep.hpp and arrays.hpp once per instruction set, and picks one
// when the program starts. So one executable is right on every CPU, and no -march flag sets
// Eigen's alignment apart from that of CmdStan's prebuilt main.o.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

namespace pystan_mix {

// Matrices are column-major, as Stan stores them.
struct Ball {
  std::ptrdiff_t neurons, inputs, width, rank;  // the width counts the slack, if there is one
  bool bent;
  std::vector<double> directions, negated;  // width x rank, and rank x width
  std::vector<double> z, inverse_radius, weights;
  std::vector<double> stretch, stretch_products;  // 1 + |s| of the bend; fewer numbers to take logs of
};

struct Network {
  std::ptrdiff_t rows, inputs, neurons;
  const double* X;
  std::ptrdiff_t X_stride;
  const double* y;
  const double* weights;  // neurons x inputs
  const double* signs;
  double outer_weight, gain, noise;
  bool squared_relu;
  double* values = nullptr;  // f on the way forward, and its adjoints on the way back
  void* slopes = nullptr;    // of the activations, kept between the two; or null
};

// Normal noise goes forward and back in one pass. Any other family comes between two.
enum class Way { kFused, kForward, kBack };

struct Block {
  const double* values;
  std::ptrdiff_t rows, columns, stride;
};

// Over the rows, with residuals in units of the noise.
struct Sums {
  double squared_residual = 0;
  double residual_times_neurons = 0;  // the neurons' signed sum is f / outer_weight
};

struct Loops {
  void (*to_ball)(Ball&);
  void (*pull_back)(const Ball&, double* gradient, double by_log_stretch);
  // Adds sum_i residual_i psi'(gain w_k . x_i) x_ij to gradient[k, j], and returns the other sums.
  Sums (*sweep)(const Network&, Way, bool single, double* gradient);
  void (*exp_all)(double*, std::ptrdiff_t);
  void (*log_all)(double*, std::ptrdiff_t);
  void (*add_product)(const Block&, const double* x, double* out);
  void (*add_transposed_product)(const Block&, const double* x, double* out);
};

// Returns zeroed memory, aligned for any vector and reused between calls.
template <typename T>
T* scratch(std::ptrdiff_t count) {
  static thread_local std::vector<T> memory;
  memory.assign(count + 64 / sizeof(T), T(0));
  return reinterpret_cast<T*>((reinterpret_cast<std::uintptr_t>(memory.data()) + 63) / 64 * 64);
}

// On ARM, CmdStan turns off the fused multiply-add that these loops are written for.
#if defined(__aarch64__) && !defined(__clang__)
#pragma GCC push_options
#pragma GCC optimize("fp-contract=fast")
#endif
namespace plain {
constexpr int kBytes = 16, kRows = 4;
#include "ball.hpp"
#include "sweep.hpp"
#include "arrays.hpp"
}  // namespace plain
#if defined(__aarch64__) && !defined(__clang__)
#pragma GCC pop_options
#endif

#if defined(__x86_64__) && !defined(__clang__)
#define PYSTAN_MIX_WIDE_VECTORS
#pragma GCC push_options
#pragma GCC target("avx2,fma")
namespace avx2 {
constexpr int kBytes = 32, kRows = 4;
#include "ball.hpp"
#include "sweep.hpp"
#include "arrays.hpp"
}  // namespace avx2
#pragma GCC target("avx512f,avx512dq,avx512vl")
namespace avx512 {
constexpr int kBytes = 64, kRows = 8;
#include "ball.hpp"
#include "sweep.hpp"
#include "arrays.hpp"
}  // namespace avx512
#pragma GCC pop_options
#endif

// PYSTAN_MIX_INSTRUCTIONS overrides the choice, for tests and for equal draws across machines.
inline Loops choose_loops() {
  const char* variable = std::getenv("PYSTAN_MIX_INSTRUCTIONS");
  const std::string wanted = variable ? variable : "";
  const bool any = wanted.empty();
#ifdef PYSTAN_MIX_WIDE_VECTORS
  if ((any || wanted == "avx512") && __builtin_cpu_supports("avx512dq")
      && __builtin_cpu_supports("avx512vl")) {
    return avx512::kLoops;
  }
  if ((any || wanted == "avx2") && __builtin_cpu_supports("avx2")
      && __builtin_cpu_supports("fma")) {
    return avx2::kLoops;
  }
#endif
  if (any || wanted == "plain") {
    return plain::kLoops;
  }
  throw std::runtime_error("PYSTAN_MIX_INSTRUCTIONS=" + wanted
                           + " is not available here. Unset it, or choose among avx512, avx2 and "
                             "plain one that this CPU has.");
}

inline const Loops& loops() {
  static const Loops chosen = choose_loops();
  return chosen;
}

}  // namespace pystan_mix
