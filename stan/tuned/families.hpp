// The log densities of ../families/, for all the uncensored rows at once, with their gradients.
// A family that is not here goes row by row in the Stan language, which is slower and just as right.
#pragma once

#include <stan/math/rev.hpp>

#include "dispatch.hpp"

namespace pystan_mix {

using Array = Eigen::ArrayXd;

// A copy that lasts for the way back. Without a gradient, nothing would free the arena.
template <typename T>
using Held = std::conditional_t<stan::is_var<typename T::Scalar>::value, stan::arena_t<T>, T>;

inline Array exp_of(Array values) {
  loops().exp_all(values.data(), values.size());
  return values;
}

inline Array log_of(Array values) {
  loops().log_all(values.data(), values.size());
  return values;
}

// A weighted log-likelihood. Each family's function adds to it, and sets the slopes.
struct Rows {
  Eigen::Map<const Array> y, w;
  Eigen::ArrayXXd f;
  Array theta;
  double total = 0;
  Eigen::ArrayXXd by_f = Eigen::ArrayXXd::Zero(f.rows(), f.cols());
  Array by_theta = Array::Zero(theta.size());
};

// Returns log(1 + e^x), and sets its slope.
inline Array softplus(const Array& x, Array& slope) {
  const Array sum = 1 + exp_of(x.min(40.0));
  slope = (sum - 1) / sum;
  return log_of(sum) + (x - 40).max(0.0);
}

// Applies `bounded` of ../families.stanfunctions to the second function, and returns its slopes.
inline Array bound_noise(Rows& r, double noise_power, double most_noise) {
  constexpr double kKnee = 0.5;
  const double start = std::log(most_noise) - kKnee - noise_power * std::log(r.theta[0]);
  Array slopes = Array::Ones(r.f.rows());
  for (Eigen::Index i = 0; i < r.f.rows(); ++i) {
    if (r.f(i, 1) > start) {
      const double level = std::tanh((r.f(i, 1) - start) / kKnee);
      r.f(i, 1) = start + kKnee * level;
      slopes[i] = 1 - level * level;
    }
  }
  return slopes;
}

// With no degrees of freedom, the normal.
template <typename Y>
void measurements(Rows& r, const Y& y, double degrees = 0) {
  using stan::math::digamma, stan::math::HALF_LOG_TWO_PI, stan::math::lgamma, stan::math::pi, std::log;
  const bool varying = r.f.cols() > 1;
  const double count = r.w.sum();
  Array inverse = varying ? exp_of(-r.f.col(1)) : Array::Ones(r.f.rows());
  inverse *= 1 / r.theta[0];
  const Array z = (y - r.f.col(0)) * inverse;
  Array pull = r.w * z;
  if (degrees) {
    const Array base = 1 + z.square() * (1 / degrees);
    const double logs = (r.w * log_of(base)).sum(), half = (degrees + 1) / 2;
    pull *= (1 + 1 / degrees) / base;
    r.total += count * (lgamma(half) - lgamma(degrees / 2) - log(degrees * pi()) / 2) - half * logs;
    r.by_theta[1] = (count * (digamma(half) - digamma(degrees / 2) - 1 / degrees) - logs
                     + (pull * z).sum() / degrees) / 2;
  } else {
    r.total -= (pull * z).sum() / 2 + count * HALF_LOG_TWO_PI;
  }
  r.total -= count * log(r.theta[0]) + (varying ? (r.w * r.f.col(1)).sum() : 0);
  r.by_f.col(0) = pull * inverse;
  r.by_theta[0] = ((pull * z).sum() - count) / r.theta[0];
  if (varying) r.by_f.col(1) = pull * z - r.w;
}

// The mean is e^f. The noise is one over the root of the shape.
inline void gamma_amounts(Rows& r) {
  using stan::math::digamma, stan::math::lgamma, std::log;
  const bool varying = r.f.cols() > 1;
  const Eigen::Index n = r.y.size();
  Array shape = varying ? exp_of(-2 * r.f.col(1)) : Array::Ones(n);
  shape *= r.theta[0];
  // The gamma functions are slow, and a constant shape needs them only once.
  Array constant(n), by_shape(n);
  for (Eigen::Index i = 0; i < n; ++i) {
    const double a = shape[i];
    const bool anew = varying || i == 0;
    constant[i] = anew ? a * log(a) - a - lgamma(a) : constant[0];
    by_shape[i] = anew ? log(a) - digamma(a) : by_shape[0];
  }
  const Array log_y = log_of(r.y), log_ratio = log_y - r.f.col(0);
  const Array excess = exp_of(log_ratio) - 1, fit = log_ratio - excess;
  const Array by_log_noise = -2 * r.w * shape * (by_shape + fit);
  r.total += (r.w * (constant + shape * fit - log_y)).sum();
  r.by_f.col(0) = r.w * shape * excess;
  r.by_theta[0] = -by_log_noise.sum() / (2 * r.theta[0]);
  if (varying) r.by_f.col(1) = by_log_noise;
}

// Calls visit(y, weight) once for each small count, since the gamma functions are slow.
template <typename Visit>
void tally(const Rows& r, Visit visit) {
  constexpr int kSmall = 1024;
  double weights[kSmall] = {};
  int most = 0;
  for (Eigen::Index i = 0; i < r.y.size(); ++i) {
    if (r.y[i] < kSmall) {
      weights[int(r.y[i])] += r.w[i];
      most = std::max(most, int(r.y[i]));
    } else {
      visit(r.y[i], r.w[i]);
    }
  }
  for (int y = 1; y <= most; ++y) {
    if (weights[y]) visit(y, weights[y]);
  }
}

inline void poisson(Rows& r) {
  const Array mean = exp_of(r.f.col(0));
  r.total += (r.w * (r.y * r.f.col(0) - mean)).sum();
  r.by_f.col(0) = r.w * (r.y - mean);
  tally(r, [&](double y, double weight) { r.total -= weight * stan::math::lgamma(y + 1); });
}

inline void negative_binomial(Rows& r) {
  using stan::math::digamma, stan::math::lgamma, std::log;
  const double shape = r.theta[0], log_gamma = lgamma(shape), slope = digamma(shape);
  const Array odds = r.f.col(0) - log(shape);
  Array share;
  const Array logs = softplus(odds, share);
  r.total += (r.w * (r.y * odds - (r.y + shape) * logs)).sum();
  r.by_f.col(0) = r.w * (r.y - (r.y + shape) * share);
  r.by_theta[0] = -r.by_f.col(0).sum() / shape - (r.w * logs).sum();
  tally(r, [&](double y, double weight) {
    r.total += weight * (lgamma(y + shape) - log_gamma - lgamma(y + 1));
    r.by_theta[0] += weight * (digamma(y + shape) - slope);
  });
}

inline void bernoulli(Rows& r) {
  Array probability;
  r.total += (r.w * (r.y * r.f.col(0) - softplus(r.f.col(0), probability))).sum();
  r.by_f.col(0) = r.w * (r.y - probability);
}

inline void categorical(Rows& r) {
  Array top = r.f.col(0), sum = Array::Zero(r.f.rows());
  for (Eigen::Index j = 1; j < r.f.cols(); ++j) top = top.max(r.f.col(j));
  for (Eigen::Index j = 0; j < r.f.cols(); ++j) sum += r.by_f.col(j) = exp_of(r.f.col(j) - top);
  r.by_f.colwise() *= Array(-r.w / sum);
  r.total -= (r.w * (top + log_of(sum))).sum();
  for (Eigen::Index i = 0; i < r.y.size(); ++i) {
    r.total += r.w[i] * r.f(i, int(r.y[i]));
    r.by_f(i, int(r.y[i])) += r.w[i];
  }
}

// Between the cutpoints a and b, p = (1 - e^(a - b)) / ((1 + e^(f - b)) (1 + e^(a - f))).
inline void ordinal(Rows& r) {
  const Eigen::Index n = r.y.size(), gaps = r.theta.size();
  Array cuts = Array::Zero(gaps + 3), by_cuts = cuts, counts = cuts;
  for (Eigen::Index c = 0; c < gaps; ++c) cuts[c + 2] = cuts[c + 1] + r.theta[c];
  cuts -= cuts.segment(1, gaps + 1).mean();
  cuts[0] = -(cuts[gaps + 2] = 1e300);
  Array below(n), above(n), by_below, by_above;
  for (Eigen::Index i = 0; i < n; ++i) {
    below[i] = cuts[int(r.y[i])] - r.f(i, 0);
    above[i] = r.f(i, 0) - cuts[int(r.y[i]) + 1];
  }
  r.total -= (r.w * (softplus(below, by_below) + softplus(above, by_above))).sum();
  r.by_f.col(0) = r.w * (by_below - by_above);
  for (Eigen::Index i = 0; i < n; ++i) {
    by_cuts[int(r.y[i])] -= r.w[i] * by_below[i];
    by_cuts[int(r.y[i]) + 1] += r.w[i] * by_above[i];
    counts[int(r.y[i])] += r.w[i];
  }
  by_cuts -= by_cuts.segment(1, gaps + 1).mean();
  double later = 0;
  for (Eigen::Index c = gaps - 1; c >= 0; --c) {
    later += by_cuts[c + 2];
    r.total += counts[c + 1] * stan::math::log1m_exp(-r.theta[c]);
    r.by_theta[c] = later + counts[c + 1] / std::expm1(r.theta[c]);
  }
}

}  // namespace pystan_mix

inline int quick_families(std::ostream*) { return 9; }

template <typename F, typename Theta>
stan::return_type_t<F, Theta> quick_rows(int family, const pystan_mix::Vector& y, const F& f_in,
                                         const Theta& theta_in, const pystan_mix::Vector& weights,
                                         double noise_power, double most_noise, std::ostream*) {
  using namespace stan::math;
  using namespace pystan_mix;
  using Scalar = stan::return_type_t<F, Theta>;
  const Eigen::Index n = y.size();
  Held<Eigen::Matrix<Scalar, -1, -1>> f = f_in.topRows(n), theta = theta_in;
  Rows r{{y.data(), n}, {weights.data(), n}, value_of(f), value_of(theta)};
  const bool is_bounded = std::isfinite(most_noise);
  const Array link_slopes = is_bounded ? bound_noise(r, noise_power, most_noise) : Array();
  switch (family) {
    case 1: measurements(r, r.y); break;
    case 2: measurements(r, r.y, 2 + r.theta[1]); break;
    case 3: {
      const Array logs = log_of(r.y);
      r.total -= (r.w * logs).sum();
      measurements(r, logs);
      break;
    }
    case 4: poisson(r); break;
    case 5: negative_binomial(r); break;
    case 6: bernoulli(r); break;
    case 7: categorical(r); break;
    case 8: ordinal(r); break;
    case 9: gamma_amounts(r); break;
  }
  if (is_bounded) {  // where the link has levelled off, neither f nor theta moves the noise
    r.by_theta[0] -= (r.by_f.col(1) * (1 - link_slopes)).sum() * noise_power / r.theta[0];
    r.by_f.col(1) *= link_slopes;
  }
  if constexpr (stan::is_var<Scalar>::value) {
    stan::arena_t<Eigen::MatrixXd> by_f = r.by_f.matrix(), by_theta = r.by_theta.matrix();
    return make_callback_var(r.total, [=](auto& result) mutable {
      f.adj() += result.adj() * by_f;
      theta.adj() += result.adj() * by_theta;
    });
  } else {
    return r.total;
  }
}
