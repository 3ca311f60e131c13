// The log densities of ../families/, for all the uncensored rows at once, with their gradients.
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
  Array y, w, trials;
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

// The scale is e^f. The noise is one over the shape.
inline void weibull(Rows& r) {
  const bool varying = r.f.cols() > 1;
  Array log_shape = Array::Constant(r.y.size(), std::log(r.theta[0]));
  if (varying) log_shape -= r.f.col(1);
  const Array shape = exp_of(log_shape), log_y = log_of(r.y);
  const Array log_hazard = shape * (log_y - r.f.col(0)), hazard = exp_of(log_hazard);
  const Array by_log_shape = r.w * (1 + log_hazard * (1 - hazard));
  r.total += (r.w * (log_shape - log_y + log_hazard - hazard)).sum();
  r.by_f.col(0) = r.w * shape * (hazard - 1);
  r.by_theta[0] = by_log_shape.sum() / r.theta[0];
  if (varying) r.by_f.col(1) = -by_log_shape;
}

// Returns the log chances of a 0, of a value between and of a 1, as columns.
inline Eigen::ArrayXXd beta_ends(const Rows& r) {
  const Array pull = r.theta[3] * r.f.col(0);
  const Array at_0 = std::log(r.theta[1]) - pull, at_1 = std::log(r.theta[2]) + pull;
  const Array top = at_0.max(at_1).max(0.0);
  const Array log_sum = top + log_of(exp_of(at_0 - top) + exp_of(-top) + exp_of(at_1 - top));
  Eigen::ArrayXXd logs(r.y.size(), 3);
  logs << at_0 - log_sum, -log_sum, at_1 - log_sum;
  return logs;
}

// The noise is one over the root of the precision.
inline void beta_proportions(Rows& r) {
  using stan::math::digamma, stan::math::inv_logit, stan::math::lbeta, std::log, std::log1p;
  const bool varying = r.f.cols() > 1;
  for (Eigen::Index i = 0; i < r.y.size(); ++i) {
    const double y = r.y[i];
    if (y == 0 || y == 1 || r.w[i] == 0) continue;
    const double precision = r.theta[0] * (varying ? std::exp(-2 * r.f(i, 1)) : 1);
    const double a = precision * inv_logit(r.f(i, 0)), b = precision * inv_logit(-r.f(i, 0));
    const double of_both = digamma(precision);
    const double by_a = log(y) - digamma(a) + of_both, by_b = log1p(-y) - digamma(b) + of_both;
    const double by_log_precision = r.w[i] * (a * by_a + b * by_b);
    r.total += r.w[i] * ((a - 1) * log(y) + (b - 1) * log1p(-y) - lbeta(a, b));
    r.by_f(i, 0) = r.w[i] * (by_a - by_b) * a * b / precision;
    r.by_theta[0] += by_log_precision / r.theta[0];
    if (varying) r.by_f(i, 1) = -2 * by_log_precision;
  }
  if (r.theta.size() == 1) return;
  const Eigen::ArrayXXd logs = beta_ends(r);
  const Array is_0 = (r.y == 0).cast<double>(), is_1 = (r.y == 1).cast<double>();
  const Array by_0 = r.w * (is_0 - exp_of(logs.col(0))), by_1 = r.w * (is_1 - exp_of(logs.col(2)));
  r.total += (r.w * (is_0 * logs.col(0) + (1 - is_0 - is_1) * logs.col(1) + is_1 * logs.col(2))).sum();
  r.by_f.col(0) += r.theta[3] * (by_1 - by_0);
  r.by_theta[1] = by_0.sum() / r.theta[1];
  r.by_theta[2] = by_1.sum() / r.theta[2];
  r.by_theta[3] = (r.f.col(0) * (by_1 - by_0)).sum();
}

// Calls visit(y, weight) once for each small count, since the gamma functions are slow.
template <typename Visit>
void tally(const Array& counts, const Array& w, Visit visit) {
  constexpr int kSmall = 1024;
  double weights[kSmall] = {};
  int most = 0;
  for (Eigen::Index i = 0; i < counts.size(); ++i) {
    if (counts[i] < kSmall) {
      weights[int(counts[i])] += w[i];
      most = std::max(most, int(counts[i]));
    } else {
      visit(counts[i], w[i]);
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
  tally(r.y, r.w, [&](double y, double weight) { r.total -= weight * stan::math::lgamma(y + 1); });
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
  tally(r.y, r.w, [&](double y, double weight) {
    r.total += weight * (lgamma(y + shape) - log_gamma - lgamma(y + 1));
    r.by_theta[0] += weight * (digamma(y + shape) - slope);
  });
}

// Adds the logs of the binomial coefficients.
inline void count_ways(Rows& r) {
  const auto add = [&](double y, double weight) { r.total += weight * stan::math::lgamma(y + 1); };
  tally(r.trials, r.w, add);
  tally(r.y, -r.w, add);
  tally(r.trials - r.y, -r.w, add);
}

inline void binomial(Rows& r) {
  Array probability;
  r.total += (r.w * (r.y * r.f.col(0) - r.trials * softplus(r.f.col(0), probability))).sum();
  r.by_f.col(0) = r.w * (r.y - r.trials * probability);
  count_ways(r);
}

// Returns the log chance of one order of a row's successes and failures.
inline double beta_binomial_order(const Rows& r, Eigen::Index i) {
  using stan::math::inv_logit, stan::math::lbeta;
  const double a = r.theta[0] * inv_logit(r.f(i, 0)), b = r.theta[0] * inv_logit(-r.f(i, 0));
  return lbeta(r.y[i] + a, r.trials[i] - r.y[i] + b) - lbeta(a, b);
}

inline void beta_binomial(Rows& r) {
  using stan::math::digamma, stan::math::inv_logit;
  const double precision = r.theta[0], of_precision = digamma(precision);
  for (Eigen::Index i = 0; i < r.y.size(); ++i) {
    const double a = precision * inv_logit(r.f(i, 0)), b = precision * inv_logit(-r.f(i, 0));
    const double of_both = of_precision - digamma(r.trials[i] + precision);
    const double by_a = digamma(r.y[i] + a) - digamma(a) + of_both;
    const double by_b = digamma(r.trials[i] - r.y[i] + b) - digamma(b) + of_both;
    r.total += r.w[i] * beta_binomial_order(r, i);
    r.by_f(i, 0) = r.w[i] * (by_a - by_b) * a * b / precision;
    r.by_theta[0] += r.w[i] * (a * by_a + b * by_b) / precision;
  }
  count_ways(r);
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
