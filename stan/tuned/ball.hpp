// From the free numbers u to the weights, and the chain rule back. dispatch.hpp includes this file
// once per instruction set. The inner loops run along the neurons, for the compiler to vectorise.

// Multiplies neurons x width numbers by the symmetric I - squeeze' squeeze, in place.
inline void apply_squeeze(const Ball& ball, double* __restrict values) {
  const std::ptrdiff_t K = ball.neurons, width = ball.width, rank = ball.rank;
  double* __restrict along = scratch<double>(K * rank);
  for (std::ptrdiff_t j = 0; j < width; ++j) {
    for (std::ptrdiff_t r = 0; r < rank; ++r) {
      const double entry = ball.squeeze[j * rank + r];
      for (std::ptrdiff_t k = 0; k < K; ++k) along[r * K + k] += entry * values[j * K + k];
    }
  }
  for (std::ptrdiff_t r = 0; r < rank; ++r) {
    for (std::ptrdiff_t j = 0; j < width; ++j) {
      const double entry = ball.squeeze[j * rank + r];
      for (std::ptrdiff_t k = 0; k < K; ++k) values[j * K + k] -= entry * along[r * K + k];
    }
  }
}

// Turns ball.z from u into z, and fills in the rest: w = z[, 1:d] / ||z||_1, or z / (d + 1).
inline void to_ball(Ball& ball) {
  const std::ptrdiff_t K = ball.neurons, d = ball.inputs;
  apply_squeeze(ball, ball.z.data());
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
inline void pull_back(const Ball& ball, double* gradient) {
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
  apply_squeeze(ball, gradient);
}
