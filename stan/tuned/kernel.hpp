// CmdStan user header: the log densities of ../network.stanfunctions, each as one autodiff node
// with a hand-derived gradient and the signed-simplex map fused in.
#pragma once

#include <stan/math/rev.hpp>

#include "dispatch.hpp"
#include "resident.hpp"

namespace pystan_mix {

using Matrix = Eigen::Ref<const Eigen::MatrixXd>;
using Vector = Eigen::Ref<const Eigen::VectorXd>;

template <typename U>
Ball ball_of(const char* function, const U& u, const Eigen::MatrixXd& squeeze, bool bent,
             std::ptrdiff_t d) {
  stan::math::check_size_match(function, "columns of squeeze", squeeze.cols(), "columns of u",
                               u.cols());
  stan::math::check_bounded(function, "columns of u", u.cols(), d, d + 1);
  const std::ptrdiff_t K = u.rows();
  using Numbers = std::vector<double>;
  const std::ptrdiff_t width = u.cols(), rank = squeeze.rows();
  Ball ball{K, d, width, rank, bent, Numbers(rank * width), Numbers(rank * width),
            Numbers(u.size()), Numbers(K), Numbers(K * d)};
  Eigen::MatrixXd::Map(ball.directions.data(), width, rank) = squeeze.transpose();
  Eigen::MatrixXd::Map(ball.negated.data(), rank, width) = -squeeze;
  Eigen::Map<Eigen::MatrixXd>(ball.z.data(), K, u.cols()) = stan::math::value_of(u);
  loops().to_ball(ball);
  return ball;
}

// The error that single precision leaves in the log-likelihood: that of f, in units of the noise,
// added at random over the rows. Rounded weights err independently, hence the root of K. Only a
// share 1 / gain of the rows find a steep tanh unsaturated, hence the root of the gain.
inline double single_precision_error(const Network& network, double variation) {
  const double gain = network.gain;
  const double weights = std::min(gain, 2 * std::sqrt(gain)) / std::sqrt(network.neurons);
  const double size = network.squared_relu ? 2 * gain * gain : (std::min(gain, 1.0) + weights) / 3;
  return std::numeric_limits<float>::epsilon() * variation * size * std::sqrt(network.rows)
         / network.noise;
}

// Returns the sum over the neurons of power * log(radius) - rate * radius, and the log Jacobian of
// the bend. A rate of 0 means no prior.
inline double log_prior(const Ball& ball, double power, double rate) {
  if (!rate) return 0;
  std::vector<double> logs = ball.stretch_products;
  if (ball.bent) loops().log_all(logs.data(), logs.size());
  Eigen::ArrayXd radius = Eigen::ArrayXd::Map(ball.inverse_radius.data(), ball.neurons).inverse();
  const double total = radius.sum();
  loops().log_all(radius.data(), radius.size());
  return power * radius.sum() - rate * total + std::accumulate(logs.begin(), logs.end(), 0.0);
}

// Returns the log-likelihood plus that log prior.
template <typename U, typename V, typename R, typename S>
stan::return_type_t<U, V, R, S> log_density(
    const U& u, const Eigen::MatrixXd& squeeze, int bend, double power, double rate,
    const V& variation, const R& gain, const S& noise, const Matrix& X, const Vector& y,
    const Vector& signs, int activation, double tolerance, std::ostream*) {
  using namespace stan::math;
  const char* function = "log_likelihood";
  const Eigen::Index n = X.rows(), d = X.cols(), K = u.rows();
  const double v = value_of(variation), r = value_of(gain), sigma = value_of(noise);
  check_size_match(function, "size of y", y.size(), "rows of X", n);
  check_size_match(function, "size of signs", signs.size(), "rows of u", K);
  check_positive_finite(function, "noise", sigma);

  const Ball ball = ball_of(function, u, squeeze, bend, d);
  const Network network{n, d, K, X.data(), X.outerStride(), y.data(), ball.weights.data(),
                        signs.data(), v / K, r, sigma, activation == 2};
  const bool single = single_precision_error(network, v) < tolerance;
  Eigen::MatrixXd gradient = Eigen::MatrixXd::Zero(K, d + 1);
  const Sums sums = loops().sweep(network, Way::kFused, single, gradient.data());
  // (43) with its sign corrected.
  gradient.leftCols(d).array().colwise() *= signs.array() * (r * v / K / sigma);
  const Eigen::Map<const Eigen::ArrayXd> inverse_radius(ball.inverse_radius.data(), K);
  gradient.col(d) = power * inverse_radius - rate;

  auto node = make_partials_propagator(u, variation, gain, noise);
  if constexpr (!stan::is_constant_all<V>::value) {
    partials<1>(node)[0] = sums.residual_times_neurons / K / sigma;
  }
  if constexpr (!stan::is_constant_all<R>::value) {
    const Eigen::Map<const Eigen::VectorXd> weights(ball.weights.data(), K * d);
    partials<2>(node)[0] = weights.dot(Eigen::VectorXd::Map(gradient.data(), K * d)) / r;
  }
  if constexpr (!stan::is_constant_all<S>::value) {
    partials<3>(node)[0] = (sums.squared_residual - n) / sigma;
  }
  if constexpr (!stan::is_constant_all<U>::value) {
    loops().pull_back(ball, gradient.data(), rate > 0);
    partials<0>(node) = gradient.leftCols(ball.width);
  }
  const double prior = log_prior(ball, power, rate);
  return node.build(prior - 0.5 * sums.squared_residual - n * (std::log(sigma) + HALF_LOG_TWO_PI));
}

}  // namespace pystan_mix

template <typename U, typename... Arguments>
auto log_likelihood(const U& u, const Eigen::MatrixXd& squeeze, int bend,
                    const Arguments&... arguments) {
  return pystan_mix::log_density(u, squeeze, bend, 0, 0, arguments...);
}

template <typename U, typename... Arguments>
auto log_joint(const U& u, const Eigen::MatrixXd& squeeze, int bend, double radius_shape,
               const Arguments&... arguments) {
  const double width = u.cols();
  return pystan_mix::log_density(u, squeeze, bend, radius_shape - width, radius_shape / width,
                                 arguments...);
}

template <typename U>
stan::return_type_t<U> log_coupling(const U& u, const Eigen::MatrixXd& squeeze, int bend,
                                    const pystan_mix::Matrix& Xt_xi, const pystan_mix::Matrix& gram,
                                    double rho, std::ostream*) {
  using namespace stan::math;
  const pystan_mix::Ball ball = pystan_mix::ball_of("log_coupling", u, squeeze, bend, gram.cols());
  const Eigen::Map<const Eigen::MatrixXd> weights(ball.weights.data(), ball.neurons, ball.inputs);
  check_matching_dims("log_coupling", "Xt_xi", Xt_xi, "the weights", weights);
  check_multiplicable("log_coupling", "the weights", weights, "gram", gram);
  const Eigen::MatrixXd pull = Xt_xi - weights * gram;
  auto node = make_partials_propagator(u);
  if constexpr (!stan::is_constant_all<U>::value) {
    Eigen::MatrixXd gradient(u.rows(), ball.inputs + 1);
    gradient << rho * pull, Eigen::VectorXd::Zero(u.rows());
    pystan_mix::loops().pull_back(ball, gradient.data(), 0);
    partials<0>(node) = gradient.leftCols(ball.width);
  }
  return node.build(0.5 * rho * weights.cwiseProduct(Xt_xi + pull).sum());
}
