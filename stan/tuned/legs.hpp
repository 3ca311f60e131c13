// Generalised Hamiltonian Monte Carlo (Horowitz 1991), from the parts of Stan's static sampler.
//
// A trajectory goes in legs. Each has its own Metropolis test, and a leg that fails it turns the
// chain round. Before each, only part of the momentum is drawn afresh, so the slow directions keep
// going the same way from one trajectory to the next. One leg that keeps nothing is Stan's own.
#pragma once

#include <stan/mcmc/hmc/static/diag_e_static_hmc.hpp>

namespace pystan_mix {

template <typename Model, typename Rng>
class Legs : public stan::mcmc::diag_e_static_hmc<Model, Rng> {
  const int legs_;
  const double persistence_;  // the momentum's correlation from one leg to the next
  const double careful_;      // the share of legs whose steps are short
  bool started_ = false;

  // Short legs can creep into the neck of a funnel, where only shorter steps lead out again.
  void draw_step_size() {
    constexpr double kShortening = 4;
    this->sample_stepsize();
    if (careful_ && this->rand_uniform_() < careful_) this->epsilon_ /= kShortening;
  }

  void refresh_momentum(double kept) {
    const Eigen::VectorXd before = this->z_.p;
    this->hamiltonian_.sample_p(this->z_, this->rand_int_);
    if (kept) this->z_.p = kept * before + std::sqrt(1 - kept * kept) * this->z_.p;
  }

  // Returns its chance of being accepted.
  double leg(int leapfrogs, stan::callbacks::logger& logger) {
    auto& z = this->z_;
    const stan::mcmc::ps_point start(z);
    const double energy = this->hamiltonian_.H(z);
    for (int i = 0; i < leapfrogs && std::isfinite(z.V); ++i) {
      this->integrator_.evolve(z, this->hamiltonian_, this->epsilon_, logger);
    }
    const double error = this->hamiltonian_.H(z) - energy;
    const double chance = std::isfinite(error) ? std::min(std::exp(-error), 1.0) : 0;
    if (chance < 1 && this->rand_uniform_() > chance) {
      z.ps_point::operator=(start);
      z.p = -z.p;
    }
    return chance;
  }

 public:
  Legs(const Model& model, Rng& rng, int legs, double persistence, double careful)
      : stan::mcmc::diag_e_static_hmc<Model, Rng>(model, rng),
        legs_(legs),
        persistence_(persistence),
        careful_(careful) {}

  // Each call goes on from where the last ended. Its acceptance rate is that of its worst leg.
  stan::mcmc::sample transition(stan::mcmc::sample& at, stan::callbacks::logger& logger) override {
    if (!started_) {
      this->seed(at.cont_params());
      this->hamiltonian_.init(this->z_, logger);
    }
    double worst = 1;
    for (int number = 0; number < legs_; ++number) {
      draw_step_size();
      refresh_momentum(started_ ? persistence_ : 0);
      started_ = true;
      // These lengths are as equal as can be, and add up to the trajectory's.
      worst = std::min(worst, leg((this->L_ + number) / legs_, logger));
    }
    this->energy_ = this->hamiltonian_.H(this->z_);
    return {this->z_.q, -this->z_.V, worst};
  }
};

}  // namespace pystan_mix
