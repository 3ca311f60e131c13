"""The truncated Gaussian process as scikit-learn estimators."""

from typing import Any, Self

from sklearn.utils.metaestimators import available_if

from pystan_mix.estimators import jobs
from pystan_mix.estimators.chained import ChainedClassifier, ChainedRegressor
from pystan_mix.gp import blocks, fitting, streaming


def _can_add_rows(estimator: Any) -> bool:
    """Tell whether its settings need only sums over the rows, to which more can be added."""
    return fitting.sums_suffice(vars(estimator))


class TruncatedGPRegressor(ChainedRegressor):
    """A squared-exponential Gaussian process, cut to the leading terms of its Mercer expansion.

    With the defaults, time is linear in the number of rows, and memory does not depend on it.

    Args:
        n_terms: How many terms to keep, or "auto" for as many as lose next to nothing.
        length_scale: A number, one for each column or encoded input, "learn" or "sample".
        amplitude: The prior standard deviation of f, or "learn".
        noise: The noise's standard deviation, "learn", or "varying" with the inputs.
        smoothness: The paper's alpha, which sets the length scales from the rows; or None.
        design_precision: The paper's b. It changes how quickly the expansion converges.
        method: "stan" for NUTS, or "exact" for the closed form, or else a Laplace approximation.
        repeats: Whether to count identical rows "once" or "keep" them all; or "auto".
        chains: How many Markov chains to run.
        warmup: Warm-up steps for each chain, or "auto".
        draws: Draws for each chain; "auto" goes on until the chains agree or time runs out.
        max_time: Seconds after which `draws="auto"` stops. "auto" is a budget of work, not time.
        family: "normal", "student_t", "lognormal", "gamma", "weibull", "beta", "poisson",
            "negative_binomial", "binomial" or "beta_binomial". "auto" chooses among all that can
            take y, by left-out score, and "counts" among those for counts.
        zeros: Whether the chance of a zero has a function of its own. "auto" gives it one if the
            family has no zeros and y has, and lets a choice of family try one.
        covariance: "squared_exponential", "matern52", "matern32" or "matern12", from smooth to
            rough; or "mixed", the first plus the last, each with its own length scales; "auto",
            by evidence; or "linear" for the trend alone.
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
        n_terms_: How many terms were kept.
        length_scale_: A point estimate for each encoded input, on the model's scale.
        amplitude_: Likewise, as is `noise_`.
        log_evidence_: log p(y) at those estimates, in the units of y.
        truncation_: A `Truncation`, which says what the omitted terms would have carried.
        datatree_: The ArviZ DataTree.
    """

    _fitting = fitting

    def __init__(
        self,
        n_terms: int | str = "auto",
        length_scale: Any = "learn",
        amplitude: float | str = "learn",
        noise: float | str = "learn",
        smoothness: float | None = None,
        design_precision: float = 0.25,
        method: str = "stan",
        *,
        family: str = "normal",
        zeros: bool | str = "auto",
        covariance: str = "squared_exponential",
        trend: bool | str = "auto",
        repeats: str = "auto",
        formula: str | None = None,
        weighting: str = "auto",
        scale: bool | str = True,
        chains: int = 4,
        warmup: int | str = "auto",
        draws: int | str = "auto",
        max_time: float | str = "auto",
        random_state: Any = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self._keep(locals())

    @available_if(_can_add_rows)
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add rows. The first batch settles the encoding, the scaling and the basis for good.

        The posterior is that of one fit to all the rows with that basis, and is drawn anew. All
        the new rows count, whatever `repeats` is. Only the default model has the sums for this.

        Args:
            X: A data frame, or an array of shape (rows, columns), without an intercept.
            y: The target of each row. With `scale=True`, rows that lack one are dropped.

        Returns:
            The estimator. A `ConvergenceWarning` says if it has not converged.
        """
        if not self.__sklearn_is_fitted__():
            job, rows = jobs.task(self, X, y)
            fitting.check_settings(job.settings)
            survey = streaming.survey_of(rows)
            return self._hold(streaming.fit_surveyed(job, survey, blocks.split_rows(rows), None))
        fit = streaming.add_table(self._current(), self._new_rows(X, y))
        return self._hold(fit)


class TruncatedGPClassifier(ChainedClassifier):
    """The process of `TruncatedGPRegressor`, as the log odds of labels.

    Args:
        n_terms: How many terms to keep, or "auto" for as many as lose next to nothing.
        length_scale: A number, one for each column or encoded input, or "learn".
        amplitude: The prior standard deviation of f, or "learn".
        method: "stan" for NUTS, or "exact" for a Laplace approximation.
        chains: How many Markov chains to run.
        warmup: Warm-up steps for each chain, or "auto".
        draws: Draws for each chain; "auto" goes on until the chains agree or time runs out.
        max_time: Seconds after which `draws="auto"` stops. "auto" is a budget of work, not time.
        family: "bernoulli", "categorical" or "ordinal". "auto" is ordinal for an ordered category.
        covariance: "squared_exponential", "matern52", "matern32" or "matern12", from smooth to
            rough; or "mixed", the first plus the last, each with its own length scales; "auto",
            by evidence; or "linear" for the trend alone.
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

    _fitting = fitting

    def __init__(
        self,
        n_terms: int | str = "auto",
        length_scale: Any = "learn",
        amplitude: float | str = "learn",
        method: str = "stan",
        *,
        family: str = "auto",
        covariance: str = "squared_exponential",
        trend: bool | str = "auto",
        formula: str | None = None,
        weighting: str = "auto",
        scale: bool | str = True,
        chains: int = 4,
        warmup: int | str = "auto",
        draws: int | str = "auto",
        max_time: float | str = "auto",
        random_state: Any = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self._keep(locals())
