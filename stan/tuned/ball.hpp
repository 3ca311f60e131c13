// From the free numbers u to the weights, and the chain rule back. dispatch.hpp includes this file
// once per instruction set. The inner loops run along the neurons, for the compiler to vectorise.

inline void add_product(const Block&, const double* __restrict, double* __restrict);

constexpr double kBendScale = 0.6;

// Multiplies neurons x width numbers by the symmetric I - squeeze' squeeze, in place.
inline void apply_squeeze(const Ball& ball, double* values) {
  const std::ptrdiff_t K = ball.neurons, width = ball.width, rank = ball.rank;
  double* along = scratch<double>(K * rank);
  for (std::ptrdiff_t r = 0; r < rank; ++r) {
    add_product({values, K, width, K}, &ball.directions[r * width], along + r * K);
  }
  for (std::ptrdiff_t j = 0; rank && j < width; ++j) {
    add_product({along, K, rank, K}, &ball.negated[j * rank], values + j * K);
  }
}

inline void bend(Ball& ball) {
  constexpr std::ptrdiff_t kFactors = 16;  // too few to overflow
  const std::ptrdiff_t K = ball.neurons;
  ball.stretch.resize(ball.z.size());
  ball.stretch_products.assign(K * ((ball.width + kFactors - 1) / kFactors), 1);
  for (std::ptrdiff_t j = 0; j < ball.width; ++j) {
    double* __restrict z = &ball.z[j * K];
    double* __restrict stretch = &ball.stretch[j * K];
    double* __restrict products = &ball.stretch_products[j / kFactors * K];
    for (std::ptrdiff_t k = 0; k < K; ++k) {
      const double s = kBendScale * z[k];
      z[k] = s * (1 + 0.5 * __builtin_fabs(s));
      stretch[k] = 1 + __builtin_fabs(s);
      products[k] *= stretch[k];
    }
  }
}

// Turns ball.z from u into z, and fills in the rest: w = z[, 1:d] / ||z||_1, or z / (d + 1).
inline void to_ball(Ball& ball) {
  const std::ptrdiff_t K = ball.neurons, d = ball.inputs;
  apply_squeeze(ball, ball.z.data());
  if (ball.bent) bend(ball);
  const double* __restrict z = ball.z.data();
  double* __restrict inverse = ball.inverse_radius.data();
  double* __restrict weights = ball.weights.data();
  for (std::ptrdiff_t j = 0; j < ball.width; ++j) {
    for (std::ptrdiff_t k = 0; k < K; ++k) inverse[k] += __builtin_fabs(z[j * K + k]);
  }
  for (std::ptrdiff_t k = 0; k < K; ++k) inverse[k] = 1 / inverse[k];
  const bool slack = ball.width > d;
  const double scale = 1.0 / (d + 1);
  for (std::ptrdiff_t j = 0; j < d; ++j) {
    for (std::ptrdiff_t k = 0; k < K; ++k) {
      weights[j * K + k] = z[j * K + k] * (slack ? inverse[k] : scale);
    }
  }
}

// Turns a gradient by w, followed by one by the radius ||z||_1, into the gradient by u, in place.
// d/dz_j = g_j / radius + sign(z_j) (g_radius - g.w / radius), where the slack has g_j = 0.
// Without a slack it is g_j / (d + 1) + sign(z_j) g_radius, and the last column is left spare.
inline void pull_back(const Ball& ball, double* gradient, double by_log_stretch) {
  const std::ptrdiff_t K = ball.neurons, d = ball.inputs;
  {
    const double* __restrict z = ball.z.data();
    const double* __restrict inverse = ball.inverse_radius.data();
    const double* __restrict weights = ball.weights.data();
    double* __restrict slopes = gradient;
    double* __restrict radial = gradient + d * K;
    const bool slack = ball.width > d;
    for (std::ptrdiff_t i = 0; !slack && i < K * d; ++i) slopes[i] *= 1.0 / (d + 1);
    for (std::ptrdiff_t j = 0; slack && j < d; ++j) {
      for (std::ptrdiff_t k = 0; k < K; ++k) {
        slopes[j * K + k] *= inverse[k];
        radial[k] -= slopes[j * K + k] * weights[j * K + k];
      }
    }
    for (std::ptrdiff_t j = 0; j < d; ++j) {
      for (std::ptrdiff_t k = 0; k < K; ++k) {
        slopes[j * K + k] += __builtin_copysign(1.0, z[j * K + k]) * radial[k];
      }
    }
    for (std::ptrdiff_t k = 0; slack && k < K; ++k) {
      radial[k] *= __builtin_copysign(1.0, z[d * K + k]);
    }
  }
  if (ball.bent) {
    const double* __restrict z = ball.z.data();
    const double* __restrict stretch = ball.stretch.data();
    for (std::ptrdiff_t i = 0; i < K * ball.width; ++i) {
      const double own = by_log_stretch * __builtin_copysign(1.0, z[i]) / stretch[i];
      gradient[i] = kBendScale * (gradient[i] * stretch[i] + own);
    }
  }
  apply_squeeze(ball, gradient);
}
