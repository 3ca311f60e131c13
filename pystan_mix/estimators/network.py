"""The one-hidden-layer network of McDonald & Barron as scikit-learn estimators."""

from typing import Any

from pystan_mix.core.priors import LOG_SD
from pystan_mix.diagnostics.leave_one_out import arviz_loo
from pystan_mix.estimators import jobs
from pystan_mix.estimators.chained import Chained, ChainedClassifier, ChainedRegressor
from pystan_mix.network import fitting
from pystan_mix.network.audit.results import Audit
from pystan_mix.settings import check_count, check_positive, resolve_seed


class _Network(Chained):
    """What the network's regressor and classifier share."""

    _fitting = fitting

    def audit(
        self,
        *,
        points: int = 4,
        draws: int | str = "auto",
        max_time: float | str = "auto",
        random_state: Any = None,
    ) -> Audit:
        """Test the paper's log-concavity claims at values of xi drawn from the fit.

        Args:
            points: How many values of xi to try.
            draws: The length of each inner chain at a point, or "auto".
            max_time: Seconds, or "auto". What does not fit in them is left undecided.
            random_state: A seed or a generator; by default the fit's seed.

        Returns:
            The `Audit`, which is kept in `audit_`, and is saved and reported with the fit.
        """
        fit = self._with_draws()
        check_count("points", points)
        check_count("draws", draws, "auto", least=50)
        check_positive("max_time", max_time, "auto")
        seed = fit.job.seed if random_state is None else resolve_seed(random_state)
        audited_fit = fitting.audited(fit, seed, points, draws, max_time)
        jobs.hold(self, audited_fit)
        return self.audit_

    def loo(self) -> Any:
        """Estimate how well the fit predicts each training row from the others.

        Returns:
            ArviZ's pointwise PSIS-LOO, in the units of y.
        """
        return arviz_loo(self._with_draws())


class NetworkRegressor(_Network, ChainedRegressor):
    """Bayesian regression by f(x) = sum_k c_k activation(gain * w_k . x), with ||w_k||_1 <= 1.

    The outer weights are fixed at |c_k| = variation / n_neurons, and each w_k is uniform on the
    ball. What "auto" chose is in the attribute of the same name with a trailing underscore.

    Args:
        n_neurons: K, or "auto" for a width that grows with the rows.
        activation: "tanh", or "squared_relu", for which K must be even.
        variation: V, the sum of the outer weights' sizes, or "learn".
        gain: R, the factor inside the activation, or "learn".
        noise: The noise's standard deviation, "learn", or "varying" with the inputs.
        sampler: "direct" for HMC, "gibbs" or "mala" for the paper's coupling, or "auto".
        rho: The precision of xi given w, or "certified" for the least that is proved enough.
        replicate: How many times the inputs are repeated, L of the paper's Remark 2.
        restrict: delta of the restricted coupling, between 0 and 1, or None.
        prior_medians: The prior medians of a learned variation, gain and noise, or "auto".
        prior_log_sd: The prior standard deviation of their logarithms.
        gain_ceiling: A learned gain's soft upper limit: a number, "auto" or None.
        repeats: Whether to count identical rows "once" or "keep" them all; or "auto".
        chains: How many Markov chains to run.
        warmup: Warm-up steps for each chain, or "auto".
        draws: Draws for each chain; "auto" goes on until the chains agree or time runs out.
        max_time: Seconds after which `draws="auto"` stops. "auto" is a budget of work, not time.
        effort: A factor on the budget of `max_time="auto"`.
        kernel: The gradient's precision, "single", "double" or "auto"; or "stan" for no C++.
        trajectory: "nuts", "fixed" or "auto".
        max_depth: A trajectory has under 2 to this power of leapfrog steps; or "auto".
        target_acceptance: The acceptance rate for which the step size is tuned, between 0 and 1.
        overrelaxation: For "gibbs": from 0, a fresh xi, towards 1, a reflected one.
        inner_draws: For "mala": the inner draws in each outer step.
        family: "normal", "student_t", "lognormal", "gamma", "weibull", "beta", "poisson",
            "negative_binomial", "binomial" or "beta_binomial". "auto" chooses among all that can
            take y, by left-out score, and "counts" among those for counts.
        zeros: Whether the chance of a zero has a function of its own. "auto" gives it one if the
            family has no zeros and y has, and lets a choice of family try one.
        prior: "uniform" on the ball, "laplace", or "relevance" for a learned scale on each input.
        trend: Whether f has a linear term too. "auto" has one but under plain normal noise.
        formula: The terms, as in "dose + s(age) + f(.) + (1 | clinic)". None is "f(.)", the
            flexible function of every column. The `groups` and the `time` of `fit` add their own.
        weighting: What `sample_weight` means: "counts" of each row, "sampling" weights of which
            only the ratios matter, or "auto" for counts if they are whole numbers.
        scale: Whether to encode and scale the inputs and standardise y, which is then the scale
            of settings such as `noise`; or "unskew", to take in the inputs' long tails too.
        random_state: A seed or a generator. None follows `np.random.seed`.
        n_jobs: How many cores to use, or -1 for all. The fit does not depend on it.
        progress: Whether to show progress bars on stderr.

    Attributes:
        formula_: The terms that were fitted, with any that the groups and the time called for.
        family_: The family that was used, with `zeros_`, and `family_reason_` why.
        horizon_: For censored times, the end of the follow-up, up to which effects count y.
        datatree_: The ArviZ DataTree. Its "weights" are (chain, draw, neuron, input).
        sampler_reason_: Why that sampler was used.
        seed_: The seed that repeats the fit.
    """

    def __init__(
        self,
        n_neurons: int | str = "auto",
        activation: str = "tanh",
        variation: float | str = "learn",
        gain: float | str = "learn",
        noise: float | str = "learn",
        sampler: str = "auto",
        rho: float | str = "certified",
        replicate: int = 1,
        restrict: float | None = None,
        *,
        family: str = "normal",
        zeros: bool | str = "auto",
        prior: str = "uniform",
        trend: bool | str = "auto",
        prior_medians: Any = "auto",
        prior_log_sd: float = LOG_SD,
        gain_ceiling: float | str | None = "auto",
        repeats: str = "auto",
        formula: str | None = None,
        weighting: str = "auto",
        scale: bool | str = True,
        chains: int = 4,
        warmup: int | str = "auto",
        draws: int | str = "auto",
        max_time: float | str = "auto",
        effort: float = 1.0,
        kernel: str = "auto",
        trajectory: str = "auto",
        max_depth: int | str = "auto",
        target_acceptance: float = 0.8,
        overrelaxation: float = 0.9,
        inner_draws: int = 32,
        random_state: Any = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self._keep(locals())


class NetworkClassifier(_Network, ChainedClassifier):
    """The network of `NetworkRegressor`, as the log odds of labels.

    Args:
        n_neurons: K, or "auto" for a width that grows with the rows.
        activation: "tanh", or "squared_relu", for which K must be even.
        variation: V, the sum of the outer weights' sizes, or "learn".
        gain: R, the factor inside the activation, or "learn".
        sampler: "direct" for HMC, "gibbs" or "mala" for the paper's coupling, or "auto".
        rho: The precision of xi given w, or "certified" for the least that is proved enough.
        replicate: How many times the inputs are repeated, L of the paper's Remark 2.
        prior_medians: The prior medians of a learned variation, gain and (unused) noise, or "auto".
        prior_log_sd: The prior standard deviation of their logarithms.
        gain_ceiling: A learned gain's soft upper limit: a number, "auto" or None.
        chains: How many Markov chains to run.
        warmup: Warm-up steps for each chain, or "auto".
        draws: Draws for each chain; "auto" goes on until the chains agree or time runs out.
        max_time: Seconds after which `draws="auto"` stops. "auto" is a budget of work, not time.
        effort: A factor on the budget of `max_time="auto"`.
        kernel: The gradient's precision, "single", "double" or "auto"; or "stan" for no C++.
        trajectory: "nuts", "fixed" or "auto".
        max_depth: A trajectory has under 2 to this power of leapfrog steps; or "auto".
        target_acceptance: The acceptance rate for which the step size is tuned, between 0 and 1.
        overrelaxation: For "gibbs": from 0, a fresh xi, towards 1, a reflected one.
        inner_draws: For "mala": the inner draws in each outer step.
        family: "bernoulli", "categorical" or "ordinal". "auto" is ordinal for an ordered category.
        prior: "uniform" on the ball, "laplace", or "relevance" for a learned scale on each input.
        trend: Whether f has a linear term too. "auto" has one.
        formula: The terms, as in "dose + s(age) + f(.) + (1 | clinic)". None is "f(.)", the
            flexible function of every column. The `groups` and the `time` of `fit` add their own.
        weighting: What `sample_weight` means: "counts" of each row, "sampling" weights of which
            only the ratios matter, or "auto" for counts if they are whole numbers.
        scale: Whether to encode and scale the inputs; or "unskew", to take in long tails too.
        random_state: A seed or a generator. None follows `np.random.seed`.
        n_jobs: How many cores to use, or -1 for all. The fit does not depend on it.
        progress: Whether to show progress bars on stderr.

    Attributes:
        formula_: The terms that were fitted, with any that the groups and the time called for.
        classes_: The labels, sorted, as `predict_proba` has them.
        levels_: The same in their own order, if y was an ordered category.
        family_: The family that was used, and `family_reason_` why.
    """

    def __init__(
        self,
        n_neurons: int | str = "auto",
        activation: str = "tanh",
        variation: float | str = "learn",
        gain: float | str = "learn",
        sampler: str = "auto",
        rho: float | str = "certified",
        replicate: int = 1,
        *,
        family: str = "auto",
        prior: str = "uniform",
        trend: bool | str = "auto",
        prior_medians: Any = "auto",
        prior_log_sd: float = LOG_SD,
        gain_ceiling: float | str | None = "auto",
        formula: str | None = None,
        weighting: str = "auto",
        scale: bool | str = True,
        chains: int = 4,
        warmup: int | str = "auto",
        draws: int | str = "auto",
        max_time: float | str = "auto",
        effort: float = 1.0,
        kernel: str = "auto",
        trajectory: str = "auto",
        max_depth: int | str = "auto",
        target_acceptance: float = 0.8,
        overrelaxation: float = 0.9,
        inner_draws: int = 32,
        random_state: Any = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self._keep(locals())
