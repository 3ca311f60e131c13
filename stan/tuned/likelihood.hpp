// quick_rows of ../latent.stanfunctions: any family of families.hpp, with its zeros and its ceiling.
// A family that is not here goes row by row in the Stan language, which is slower and just as right.
#pragma once

#include "families.hpp"

namespace pystan_mix {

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

inline void add_family(Rows& r, int family) {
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
    case 10: weibull(r); break;
    case 11: beta_proportions(r); break;
    case 12: binomial(r); break;
    case 13: beta_binomial(r); break;
  }
}

// Returns the log chance that the family gives each row that is zero, or nothing if it gives none.
inline Array log_chance_of_zero(const Rows& r, int family) {
  Array unused;
  if (family == 4) return -exp_of(r.f.col(0));
  if (family == 5) return -r.theta[0] * softplus(r.f.col(0) - std::log(r.theta[0]), unused);
  if (family == 11 && r.theta.size() > 1) return beta_ends(r).col(0);
  if (family == 12) return -r.trials * softplus(r.f.col(0), unused);
  if (family != 13) return {};
  Array logs = Array::Zero(r.y.size());
  for (Eigen::Index i = 0; i < r.y.size(); ++i) {
    if (r.y[i] == 0) logs[i] = beta_binomial_order(r, i);
  }
  return logs;
}

// ../families/zeros.stanfunctions. The slopes are those of the rows if each zero were shared out,
// by its chance of being structural, between the two parts.
inline void add_family_with_zeros(Rows& r, int family) {
  const Eigen::Index last = r.f.cols() - 1;
  const Array log_odds = r.f.col(last);
  Rows plain{r.y, r.w, r.trials, r.f.leftCols(last), r.theta};
  const Array of_zero = log_chance_of_zero(plain, family);
  Array structural = (r.y == 0).cast<double>(), chance;
  r.total -= (r.w * softplus(log_odds, chance)).sum();
  for (Eigen::Index i = 0; i < r.y.size(); ++i) {
    if (r.y[i] != 0) continue;
    if (!of_zero.size()) {
      r.total += r.w[i] * log_odds[i];
      plain.y[i] = 0.5;  // any y that the family can take, since it gets no weight
      continue;
    }
    structural[i] = stan::math::inv_logit(log_odds[i] - of_zero[i]);
    // The family's part will add the last of these back.
    r.total += r.w[i] * (stan::math::log_sum_exp(log_odds[i], of_zero[i])
                         - (1 - structural[i]) * of_zero[i]);
  }
  plain.w *= 1 - structural;
  add_family(plain, family);
  r.total += plain.total;
  r.by_f << plain.by_f, r.w * (structural - chance);
  r.by_theta = plain.by_theta;
}

}  // namespace pystan_mix

inline int quick_families(std::ostream*) { return 13; }

template <typename F, typename Theta>
stan::return_type_t<F, Theta> quick_rows(int family, int zeros, const pystan_mix::Vector& y,
                                         const pystan_mix::Vector& trials, const F& f_in,
                                         const Theta& theta_in, const pystan_mix::Vector& weights,
                                         double noise_power, double most_noise, std::ostream*) {
  using namespace stan::math;
  using namespace pystan_mix;
  using Scalar = stan::return_type_t<F, Theta>;
  Held<Eigen::Matrix<Scalar, -1, -1>> f = f_in.topRows(y.size()), theta = theta_in;
  Rows r{y, weights, trials, value_of(f), value_of(theta)};
  const bool is_bounded = std::isfinite(most_noise);
  const Array link_slopes = is_bounded ? bound_noise(r, noise_power, most_noise) : Array();
  if (zeros) {
    add_family_with_zeros(r, family);
  } else {
    add_family(r, family);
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
