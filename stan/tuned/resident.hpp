// Keeps a CmdStan program alive between runs of its samplers, which it then takes as numbers on
// standard input and answers on standard output. A start and a CSV file cost more than a short run.
// The draws are those of `sample` at the same seed, unless a trajectory has several legs. Without
// PYSTAN_MIX_RESIDENT this file does nothing. engine/stan.py is the other end.
#pragma once

#include <stan/model/model_header.hpp>
// After it, for its types.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <stan/callbacks/stream_logger.hpp>
#include <stan/mcmc/hmc/nuts/adapt_diag_e_nuts.hpp>
#include <stan/services/util/initialize.hpp>

#include "legs.hpp"

stan::model::model_base& new_model(stan::io::var_context&, unsigned int seed, std::ostream*);

namespace pystan_mix::resident {

using Model = stan::model::model_base;
using Numbers = std::vector<double>;
using Dims = std::vector<size_t>;
using Name = const std::string&;

template <typename T>
std::vector<T> receive(size_t count) {
  std::vector<T> values(count);
  if (std::fread(values.data(), sizeof(T), count, stdin) != count) std::_Exit(0);  // Python is done
  return values;
}

// Each variable is its name's length, its name, its rank, its dimensions and its values, with the
// first index fastest. A length of 0 ends them. A later variable replaces one of the same name.
class Variables : public stan::io::var_context {
  std::map<std::string, std::pair<Dims, Numbers>> each_;

 public:
  Variables() {
    while (const size_t length = receive<size_t>(1)[0]) {
      const std::vector<char> name = receive<char>(length);
      const Dims dims = receive<size_t>(receive<size_t>(1)[0]);
      each_[{name.begin(), name.end()}] = {dims, receive<double>(count(dims))};
    }
  }
  static size_t count(const Dims& dims) {
    return std::accumulate(dims.begin(), dims.end(), size_t{1}, std::multiplies<>());
  }
  double operator[](Name name) const { return each_.at(name).second[0]; }
  bool contains_r(Name name) const override { return each_.count(name); }
  bool contains_i(Name name) const override { return contains_r(name); }
  Numbers vals_r(Name name) const override {
    return contains_r(name) ? each_.at(name).second : Numbers();
  }
  std::vector<int> vals_i(Name name) const override {
    const Numbers values = vals_r(name);
    return {values.begin(), values.end()};
  }
  std::vector<std::complex<double>> vals_c(Name) const override { return {}; }
  Dims dims_r(Name name) const override { return contains_r(name) ? each_.at(name).first : Dims(); }
  Dims dims_i(Name name) const override { return dims_r(name); }
  void names_r(std::vector<std::string>& names) const override {
    for (const auto& variable : each_) names.push_back(variable.first);
  }
  void names_i(std::vector<std::string>&) const override {}
  void validate_dims(Name stage, Name name, Name type, const Dims& dims) const override {
    if (count(dims) || !vals_r(name).empty()) stan::io::validate_dims(*this, stage, name, type, dims);
  }
};

// Sent in parts, each led by its rows and its length, so that a bar can move and so that the
// program ends soon after Python does. A part of length 0 ends it.
class Reply {
  Numbers waiting_;
  size_t rows_ = 0;
  std::chrono::steady_clock::time_point sent_ = std::chrono::steady_clock::now();

 public:
  void add(const Numbers& values) { waiting_.insert(waiting_.end(), values.begin(), values.end()); }
  void add_row(const Numbers& values) {
    add(values);
    ++rows_;
    if (std::chrono::steady_clock::now() - sent_ > std::chrono::milliseconds(100)) send();
  }
  void send() {
    const size_t header[] = {rows_, waiting_.size()};
    std::fwrite(header, sizeof header, 1, stdout);
    std::fwrite(waiting_.data(), sizeof(double), waiting_.size(), stdout);
    if (std::fflush(stdout)) std::_Exit(0);
    *this = Reply();
  }
  void finish() {
    if (!waiting_.empty()) send();
    send();
  }
};

// Adds the rows that CmdStan would write: the sampler's statistics, and then the model's values.
void transitions(stan::mcmc::base_mcmc& sampler, stan::mcmc::sample& at, const Model& model,
                 stan::rng_t& rng, int count, int thin, Reply& reply) {
  stan::callbacks::logger silent;
  for (int i = 0; i < count; ++i) {
    at = sampler.transition(at, silent);
    if (i % thin) continue;
    Numbers row;
    at.get_sample_params(row);
    sampler.get_sampler_params(row);
    Eigen::VectorXd position = at.cont_params(), values;
    model.write_array(rng, position, values);
    row.insert(row.end(), values.data(), values.data() + values.size());
    reply.add_row(row);
  }
}

// As in stan/services/sample. After the rows come the step size and the metric, and their count.
void chain(Model& model, const Variables& run, const Variables& start, int id, Reply& reply) {
  stan::rng_t rng = stan::services::util::create_rng(run["seed"], id);
  stan::callbacks::stream_logger loud(std::cerr, std::cerr, std::cerr, std::cerr, std::cerr);
  stan::callbacks::logger silent;
  stan::callbacks::writer nowhere;
  const Numbers first = stan::services::util::initialize(model, start, rng, 2, false, loud, nowhere);
  stan::mcmc::sample at(Eigen::VectorXd::Map(first.data(), first.size()), 0, 0);
  Numbers tuning = run.vals_r("inverse_metric");
  tuning.resize(first.size(), 1);
  Eigen::VectorXd metric = Eigen::VectorXd::Map(tuning.data(), tuning.size());
  double step_size = run["step_size"];
  if (run["leapfrogs"]) {
    Legs<Model, stan::rng_t> sampler(model, rng, run["legs"], run["persistence"], run["careful"]);
    sampler.set_metric(metric);
    sampler.set_nominal_stepsize_and_L(step_size, run["leapfrogs"]);
    sampler.set_stepsize_jitter(run["jitter"]);
    transitions(sampler, at, model, rng, run["transitions"], run["thin"], reply);
  } else {
    stan::mcmc::adapt_diag_e_nuts<Model, stan::rng_t> sampler(model, rng);
    sampler.set_metric(metric);
    sampler.set_nominal_stepsize(step_size);
    sampler.set_max_depth(run["max_depth"]);
    if (const int warmup = run["warmup"]) {
      sampler.get_stepsize_adaptation().set_mu(std::log(10 * step_size));
      sampler.get_stepsize_adaptation().set_delta(run["target_acceptance"]);
      if (run["adapt_metric"]) sampler.set_window_params(warmup, 75, 50, 25, silent);
      sampler.engage_adaptation();
      sampler.seed(at.cont_params());
      sampler.init_stepsize(silent);
      transitions(sampler, at, model, rng, warmup, run["thin"], reply);
      sampler.disengage_adaptation();
      step_size = sampler.get_nominal_stepsize();
      Eigen::VectorXd::Map(tuning.data(), tuning.size()) = sampler.z().inv_e_metric_;
    }
    transitions(sampler, at, model, rng, run["transitions"], run["thin"], reply);
  }
  reply.add(tuning);
  reply.add({step_size, double(tuning.size())});
}

// A row for each point: the log density, and its gradient.
void gradients(const Model& model, const Variables& run, Reply& reply) {
  const Numbers points = run.vals_r("points");
  const size_t size = model.num_params_r();
  for (size_t first = 0; first < points.size(); first += size) {
    double value;
    Eigen::VectorXd gradient;
    stan::model::gradient(model, Eigen::VectorXd::Map(&points[first], size), value, gradient);
    reply.add({value});
    reply.add_row({gradient.data(), gradient.data() + size});
  }
}

// A request is the data, the run's settings, and a start for each of its chains.
bool serve() {
  if (!std::getenv("PYSTAN_MIX_RESIDENT")) return false;
  stan::math::ChainableStack tape;
  try {
    while (true) {
      Variables data, run;
      const std::vector<Variables> starts(run["chains"]);
      const std::unique_ptr<Model> model(&new_model(data, run["seed"], &std::cerr));
      Reply reply;
      gradients(*model, run, reply);
      for (size_t i = 0; i < starts.size(); ++i) chain(*model, run, starts[i], i + 1, reply);
      reply.finish();
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << std::endl;
    std::_Exit(1);
  }
}

// CmdStan's main is prebuilt, so this runs before it.
const bool kServed = serve();

}  // namespace pystan_mix::resident
