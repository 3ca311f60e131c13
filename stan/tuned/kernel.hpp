// CmdStan user header: the log densities of ../network.stanfunctions, each as one autodiff node
// with a hand-derived gradient and the signed-simplex map fused in.
#pragma once

#include <stan/math/rev.hpp>

#include "dispatch.hpp"

namespace pystan_mix {

// w = z[, 1:d] / ||z||_1 by rows, and the chain rule back through it.
struct Ball {
  Eigen::MatrixXd z;
  Eigen::ArrayXd inverse_radius;
  Eigen::MatrixXd weights;

  template <typename Z>
  explicit Ball(const Z& free)
      : z(stan::math::value_of(free)),
        inverse_radius(z.array().abs().rowwise().sum().inverse()),
        weights(z.leftCols(z.cols() - 1).array().colwise() * inverse_radius) {}

  // d/dz_j = (g_j - sign(z_j) g.w) / radius, where the slack has g_j = 0.
  Eigen::MatrixXd pull_back(const Eigen::MatrixXd& gradient) const {
    const Eigen::ArrayXd radial = (gradient.array() * weights.array()).rowwise().sum();
    Eigen::MatrixXd result = z.array().sign().colwise() * -radial;
    result.leftCols(gradient.cols()) += gradient;
    result.array().colwise() *= inverse_radius;
    return result;
  }
};

// The error that single precision leaves in the log-likelihood: that of f, in units of the noise,
// added at random over the rows. Rounded weights err independently, hence the root of K.
inline double single_precision_error(const Network& network, double variation) {
  const double gain = network.gain;
  const double size = network.squared_relu
                          ? 2 * gain * gain
                          : std::min(gain, 1.0) + gain / std::sqrt(network.neurons);
  return std::numeric_limits<float>::epsilon() * variation * size * std::sqrt(network.rows)
         / network.noise;
}

}  // namespace pystan_mix

template <typename Z>
stan::return_type_t<Z> log_prior(const Z& free, double radius_shape, std::ostream*) {
  using namespace stan::math;
  const Eigen::ArrayXXd z = value_of(free);
  const Eigen::ArrayXd radius = z.abs().rowwise().sum();
  const double power = radius_shape - z.cols(), rate = radius_shape / z.cols();
  auto node = make_partials_propagator(free);
  if constexpr (!stan::is_constant_all<Z>::value) {
    const Eigen::ArrayXd slope = power / radius - rate;
    partials<0>(node) = (z.sign().colwise() * slope).matrix();
  }
  return node.build(power * radius.log().sum() - rate * radius.sum());
}

template <typename Z, typename V, typename R, typename S>
stan::return_type_t<Z, V, R, S> log_likelihood(
    const Z& free, const V& variation, const R& gain, const S& noise,
    const Eigen::Ref<const Eigen::MatrixXd>& X, const Eigen::Ref<const Eigen::VectorXd>& y,
    const Eigen::Ref<const Eigen::VectorXd>& signs, int activation, double tolerance,
    std::ostream*) {
  using namespace stan::math;
  const pystan_mix::Ball ball(free);
  const Eigen::Index n = X.rows(), d = X.cols(), K = ball.z.rows();
  const double v = value_of(variation), r = value_of(gain), sigma = value_of(noise);
  check_size_match("log_likelihood", "columns of z", ball.z.cols(), "columns of X + 1", d + 1);
  check_size_match("log_likelihood", "size of y", y.size(), "rows of X", n);
  check_size_match("log_likelihood", "size of signs", signs.size(), "rows of z", K);
  check_positive_finite("log_likelihood", "noise", sigma);

  const pystan_mix::Network network{n, d, K, X.data(), X.outerStride(), y.data(),
                                    ball.weights.data(), signs.data(), v / K, r, sigma,
                                    activation == 2};
  const bool single = pystan_mix::single_precision_error(network, v) < tolerance;
  Eigen::MatrixXd gradient = Eigen::MatrixXd::Zero(K, d);
  const pystan_mix::Sums sums = pystan_mix::sweep(network, single, gradient.data());
  // (43) with its sign corrected, and with respect to gain * w.
  gradient.array().colwise() *= signs.array() * (v / K / sigma);

  auto node = make_partials_propagator(free, variation, gain, noise);
  if constexpr (!stan::is_constant_all<Z>::value) {
    partials<0>(node) = r * ball.pull_back(gradient);
  }
  if constexpr (!stan::is_constant_all<V>::value) {
    partials<1>(node)[0] = sums.residual_times_neurons / K / sigma;
  }
  if constexpr (!stan::is_constant_all<R>::value) {
    partials<2>(node)[0] = gradient.cwiseProduct(ball.weights).sum();
  }
  if constexpr (!stan::is_constant_all<S>::value) {
    partials<3>(node)[0] = (sums.squared_residual - n) / sigma;
  }
  return node.build(-0.5 * sums.squared_residual - n * (std::log(sigma) + HALF_LOG_TWO_PI));
}

template <typename Z>
stan::return_type_t<Z> log_coupling(const Z& free, const Eigen::Ref<const Eigen::MatrixXd>& Xt_xi,
                                    const Eigen::Ref<const Eigen::MatrixXd>& gram, double rho,
                                    std::ostream*) {
  using namespace stan::math;
  const pystan_mix::Ball ball(free);
  check_matching_dims("log_coupling", "Xt_xi", Xt_xi, "the weights", ball.weights);
  check_multiplicable("log_coupling", "the weights", ball.weights, "gram", gram);
  const Eigen::MatrixXd pull = Xt_xi - ball.weights * gram;
  auto node = make_partials_propagator(free);
  if constexpr (!stan::is_constant_all<Z>::value) {
    partials<0>(node) = rho * ball.pull_back(pull);
  }
  return node.build(0.5 * rho * ball.weights.cwiseProduct(Xt_xi + pull).sum());
}
