// CmdStan user header: the functions of ../latent.stanfunctions. Each is one autodiff node, and
// those in this file know no family.
#pragma once

#include "kernel.hpp"
// After it, for its types.
#include "likelihood.hpp"

namespace pystan_mix {

// Memory that lasts until the gradient is done, aligned for any vector.
template <typename T>
T* lasting(std::ptrdiff_t count) {
  void* memory = stan::math::ChainableStack::instance_->memalloc_.alloc(count * sizeof(T) + 64);
  return reinterpret_cast<T*>((reinterpret_cast<std::uintptr_t>(memory) + 63) / 64 * 64);
}

// One network and its line, forward and then back.
struct Pass {
  Ball ball;
  Eigen::MatrixXd weights;  // times their gains
  Eigen::VectorXd g;
  Network network;
  bool single;
};

struct Passes : stan::math::chainable_alloc {  // which the gradient's end destroys
  std::vector<Pass> each;
};

}  // namespace pystan_mix

template <typename U, typename V, typename G, typename B, typename Tolerance>
auto networks(const U& u_in, const Eigen::MatrixXd& squeeze, int bend, double radius_shape,
              const V& variations_in, const G& gains_in, const B& line_in,
              const pystan_mix::Matrix& X, const std::vector<Eigen::VectorXd>& shift,
              const pystan_mix::Matrix& information, const std::vector<Eigen::MatrixXd>& projection,
              const pystan_mix::Vector& signs, int activation, const Tolerance& tolerance,
              std::ostream*) {
  using namespace stan::math;
  using namespace pystan_mix;
  using Scalar = stan::return_type_t<U, V, G, B>;
  using Values = Eigen::Matrix<Scalar, -1, -1>;
  Held<Values> u = u_in, variations = variations_in, gains = gains_in, line = line_in;
  const Eigen::Index n = X.rows(), d = X.cols(), K = signs.size(), p = line.rows(), J = line.cols();
  check_size_match("networks", "rows of u", u.rows(), "neurons in all", J * K);
  const double power = radius_shape - u.cols(), rate = radius_shape / u.cols();
  const Eigen::Index q = projection[0].rows();
  const Block inputs{X.data(), n, p, X.outerStride()}, leading{X.data(), n, q, X.outerStride()};

  std::vector<Pass> only_forward;
  std::vector<Pass>* passes = stan::is_var<Scalar>::value ? &(new Passes)->each : &only_forward;
  passes->reserve(J);
  Eigen::MatrixXd whole(n + p + 1, J);
  for (Eigen::Index j = 0; j < J; ++j) {
    Pass& pass = passes->emplace_back();
    pass.ball = ball_of("networks", u.middleRows(j * K, K), squeeze, bend, d);
    const Eigen::VectorXd gain = value_of(gains.col(j));
    const double variation = value_of(variations(j, 0));
    pass.weights = Eigen::MatrixXd::Map(pass.ball.weights.data(), K, d) * gain.asDiagonal();
    pass.g.resize(n);
    pass.network = {n, d, K, X.data(), X.outerStride(), nullptr, pass.weights.data(), signs.data(),
                    variation / K, gain.mean(), 1, activation == 2};
    pass.single = single_precision_error(pass.network, variation) < value_of(tolerance);
    pass.network.gain = 1;
    pass.network.values = pass.g.data();
    if constexpr (stan::is_var<Scalar>::value) {
      pass.network.slopes = lasting<char>((n + 8) * (K + 16) * (pass.single ? 4 : 8));
    }
    loops().sweep(pass.network, Way::kForward, pass.single, nullptr);

    Eigen::VectorXd pull = Eigen::VectorXd::Zero(q);
    const Eigen::VectorXd weighted = information.col(j).cwiseProduct(pass.g);
    loops().add_transposed_product(leading, weighted.data(), pull.data());
    whole.col(j).head(n) = shift[j] + pass.g;
    whole.col(j).segment(n, p) = value_of(line.col(j));
    whole.col(j).segment(n, q) -= projection[j] * pull;
    loops().add_product(inputs, &whole(n, j), &whole(0, j));
    whole(n + p, j) = log_prior(pass.ball, power, rate);
  }
  if constexpr (stan::is_var<Scalar>::value) {
    stan::arena_t<Values> result = whole;
    // The model's data outlive the gradient.
    const double *informed = information.data(), *sign = signs.data();
    const Eigen::MatrixXd* projections = projection.data();
    reverse_pass_callback([=]() mutable {
      for (Eigen::Index j = 0; j < J; ++j) {
        Pass& pass = (*passes)[j];
        Eigen::VectorXd by = result.col(j).adj(), by_beta = by.segment(n, p);
        loops().add_transposed_product(inputs, by.data(), by_beta.data());
        line.col(j).adj() += by_beta;
        const Eigen::VectorXd by_pull = -projections[j].transpose() * by_beta.head(q);
        Eigen::VectorXd along = Eigen::VectorXd::Zero(n);
        loops().add_product(leading, by_pull.data(), along.data());
        by.head(n) += Eigen::VectorXd::Map(informed + j * n, n).cwiseProduct(along);
        variations(j, 0).adj() += by.head(n).dot(pass.g) / variations(j, 0).val();

        Eigen::MatrixXd gradient = Eigen::MatrixXd::Zero(K, d + 1);
        pass.network.values = by.data();
        loops().sweep(pass.network, Way::kBack, pass.single, gradient.data());
        const Eigen::ArrayXd outer = Eigen::ArrayXd::Map(sign, K) * pass.network.outer_weight;
        for (Eigen::Index i = 0; i < d; ++i) {
          gradient.col(i).array() *= outer;
          const auto unit = Eigen::VectorXd::Map(&pass.ball.weights[i * K], K);
          gains(i, j).adj() += gradient.col(i).dot(unit);
          gradient.col(i) *= gains(i, j).val();
        }
        const auto inverse_radius = Eigen::ArrayXd::Map(pass.ball.inverse_radius.data(), K);
        gradient.col(d) = by(n + p) * (power * inverse_radius - rate);
        loops().pull_back(pass.ball, gradient.data(), by(n + p));
        u.middleRows(j * K, K).adj() += gradient.leftCols(u.cols());
      }
    });
    return Values(result);
  } else {
    return whole;
  }
}

template <typename C>
auto expansion(const pystan_mix::Matrix& columns, int first, const C& coefficients_in,
               const pystan_mix::Vector& shift, std::ostream*) {
  using namespace stan::math;
  using namespace pystan_mix;
  using Values = Eigen::Matrix<stan::return_type_t<C>, -1, 1>;
  const auto& given = to_ref(coefficients_in);
  check_less_or_equal("expansion", "the last column", first - 1 + given.size(), columns.cols());
  const Block block{columns.data() + (first - 1) * columns.outerStride(), columns.rows(),
                    given.size(), columns.outerStride()};
  const Eigen::VectorXd values = value_of(given);
  Eigen::VectorXd sum = shift;
  loops().add_product(block, values.data(), sum.data());
  if constexpr (stan::is_var<stan::return_type_t<C>>::value) {
    stan::arena_t<Values> coefficients = given, result = sum;
    reverse_pass_callback([=]() mutable {
      const Eigen::VectorXd by = result.adj();
      Eigen::VectorXd gradient = Eigen::VectorXd::Zero(block.columns);
      loops().add_transposed_product(block, by.data(), gradient.data());
      coefficients.adj() += gradient;
    });
    return Values(result);
  } else {
    return sum;
  }
}
