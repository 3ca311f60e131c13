"""The truncated Gaussian process as a scikit-learn regressor."""

from typing import Any, Self

from pystan_mix.estimators.base import FilePath, Regressor
from pystan_mix.gp import fitting
from pystan_mix.storage.saved import checkpoint_at


class TruncatedGPRegressor(Regressor):
    """A squared-exponential Gaussian process, cut to the leading terms of its Mercer expansion.

    Time is linear in the number of rows, and memory does not depend on it.

    Args:
        n_terms: How many terms to keep, or "auto" for as many as lose next to nothing.
        length_scale: A number, one for each column or encoded input, "learn" or "sample".
        amplitude: The prior standard deviation of f, or "learn".
        noise: The noise's standard deviation, or "learn".
        smoothness: The paper's alpha, which sets the length scales from the rows; or None.
        design_precision: The paper's b. It changes how quickly the expansion converges.
        method: "stan" for NUTS, or "exact" for the closed form at point estimates.
        repeats: Whether to count identical rows "once" or "keep" them all; or "auto".
        chains: How many Markov chains to run.
        warmup: Warm-up steps for each chain, or "auto".
        draws: Draws for each chain; "auto" goes on until the chains agree or time runs out.
        max_time: Seconds after which `draws="auto"` stops. "auto" is a budget of work, not time.
        scale: Whether to encode and scale the inputs and standardise y, which is then the scale
            of settings such as `noise`. If not, numbers are used as given.
        random_state: A seed or a generator. None follows `np.random.seed`.
        n_jobs: How many cores to use, or -1 for all. The fit does not depend on it.
        progress: Whether to show progress bars on stderr.

    Attributes:
        n_terms_: How many terms were kept.
        length_scale_: A point estimate for each encoded input, on the model's scale.
        amplitude_: Likewise, as is `noise_`.
        log_evidence_: log p(y) at those estimates, in the units of y.
        truncation_: A `Truncation`, which says what the omitted terms would have carried.
        datatree_: The ArviZ DataTree.
    """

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
        repeats: str = "auto",
        scale: bool = True,
        chains: int = 4,
        warmup: int | str = "auto",
        draws: int | str = "auto",
        max_time: float | str = "auto",
        random_state: Any = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, *, checkpoint: FilePath | None = None) -> Self:
        """Find the posterior.

        Args:
            X: A data frame, or an array of shape (rows, columns), without an intercept.
            y: The target of each row. With `scale=True`, rows that lack one are dropped.
            checkpoint: A file to keep up to date, from which `load` and `extend` go on.

        Returns:
            The estimator. A `ConvergenceWarning` says if it has not converged.
        """
        return self._hold(fitting.fit(*self._task(X, y), checkpoint_at(checkpoint)))

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add rows. The first batch settles the encoding, the scaling and the basis for good.

        The posterior is that of one fit to all the rows with that basis, and is drawn anew. All
        the new rows count, whatever `repeats` is.

        Args:
            X: A data frame, or an array of shape (rows, columns), without an intercept.
            y: The target of each row. With `scale=True`, rows that lack one are dropped.

        Returns:
            The estimator. A `ConvergenceWarning` says if it has not converged.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        return self._hold(fitting.add_table(self._current(), self._new_rows(X, y)))

    def extend(self, *, checkpoint: FilePath | None = None) -> Self:
        """Finish an interrupted run, or lengthen a finished one. The earlier draws are unchanged.

        A number for `draws` is the total to reach or, once that is reached, how many to add.
        `"auto"` doubles a finished run, and goes on until the chains agree or time runs out.

        Args:
            checkpoint: A file to keep up to date, from which `load` and `extend` go on.

        Returns:
            The estimator. A `ConvergenceWarning` says if it has not converged.
        """
        return self._hold(fitting.extend(self._current(), checkpoint_at(checkpoint)))
