"""The whole sequence of network posteriors of McDonald & Barron, as an online forecaster."""

from typing import Any, Self

from pystan_mix.estimators import jobs
from pystan_mix.estimators.base import FilePath
from pystan_mix.estimators.regressor import Regressor
from pystan_mix.online import fitting
from pystan_mix.online.regret import Regret, measure_regret, risk_bounds
from pystan_mix.storage.saved import checkpoint_at
from pystan_mix.theory import Bound


class OnlineNetworkRegressor(Regressor):
    """The network of `NetworkRegressor`, updated row by row, with a forecast before each row.

    Args:
        n_neurons: K; "auto" is 32.
        activation: "tanh", or "squared_relu", for which K must be even.
        gain: R, the factor inside the activation, or "learn".
        noise: The noise's standard deviation, or "learn".
        variation: V; "learn"; or a list of values, each with a sequence, averaged by evidence.
        prior: "uniform" on the ball, or "lattice".
        resolution: On the lattice, each weight is a multiple of 1 over this.
        particles: How many for each V, over all the groups; or "auto".
        average: Predict from the "cesaro" average of all the posteriors, or from the "last".
        window: How many of the first rows set the scaling, and get no forecast; or "auto".
        ranges: (low, high), or the levels, of some columns, by name or in a list; or None.
        target_range: (low, high) in the units of y, or None.
        sampler: "smc" for particles even where "auto" would list the whole lattice.
        chains: How many independent groups of particles; at least 2.
        draws: How many equally weighted draws to keep, or "auto".
        moves: NUTS transitions, or lattice sweeps, after each resampling.
        max_depth: NUTS's largest tree depth.
        kernel: The gradient's precision, "single", "double" or "auto"; or "stan" for no C++.
        scale: Whether to encode and scale the inputs and standardise y, which is then the scale
            of settings such as `noise`. If not, numbers are used as given.
        random_state: A seed or a generator. None follows `np.random.seed`.
        n_jobs: How many cores to use, or -1 for all. The fit does not depend on it.
        progress: Whether to show progress bars on stderr.

    Attributes:
        forecasts_: Each row's forecast mean, in the units of y; NaN in the window.
        forecast_log_densities_: Likewise, the log density of its y.
        log_normalisers_: log Z_0 to log Z_N, with their `log_normaliser_errors_`.
        log_evidence_: The log density of all of y, in the units of y.
        variation_weights_: The probability of each listed V.
    """

    scale_words = ()  # "unskew" would need the whole table, which lies ahead.

    def __init__(
        self,
        n_neurons: int | str = "auto",
        activation: str = "tanh",
        gain: float | str = "learn",
        noise: float | str = "learn",
        variation: Any = "learn",
        prior: str = "uniform",
        resolution: int = 8,
        particles: int | str = "auto",
        average: str = "cesaro",
        *,
        scale: bool = True,
        window: int | str = "auto",
        ranges: Any = None,
        target_range: Any = None,
        sampler: str = "auto",
        chains: int = 8,
        draws: int | str = "auto",
        moves: int = 1,
        max_depth: int = 8,
        kernel: str = "auto",
        random_state: Any = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, *, checkpoint: FilePath | None = None) -> Self:
        """Start from the prior, and take the rows in order.

        Args:
            X: A data frame, or an array of shape (rows, columns), without an intercept.
            y: The target of each row. With `scale=True`, rows that lack one are dropped.
            checkpoint: A file to keep up to date, from which `load` and `extend` go on.

        Returns:
            The estimator. A `ConvergenceWarning` says if it has not converged.
        """
        job, rows = jobs.task(self, X, y)
        return self._hold(fitting.fit(job, rows, checkpoint_at(checkpoint)))

    def partial_fit(self, X: Any, y: Any, *, checkpoint: FilePath | None = None) -> Self:
        """Take further rows. The result is that of one `fit` to all the rows so far.

        Args:
            X: A data frame, or an array of shape (rows, columns), without an intercept.
            y: The target of each row. With `scale=True`, rows that lack one are dropped.
            checkpoint: A file to keep up to date, from which `load` and `extend` go on.

        Returns:
            The estimator. A `ConvergenceWarning` says if it has not converged.
        """
        checkpoint_file = checkpoint_at(checkpoint)
        if self.__sklearn_is_fitted__():
            fit = fitting.add_table(self._current(), self._new_rows(X, y), checkpoint_file)
        else:
            job, rows = jobs.task(self, X, y)
            fit = fitting.fit(job, rows, checkpoint_file, whole=False)
        return self._hold(fit)

    def extend(self, *, checkpoint: FilePath | None = None) -> Self:
        """Take the rows that an interrupted run, loaded from its checkpoint, had not reached.

        Args:
            checkpoint: A file to keep up to date, from which `load` and `extend` go on.

        Returns:
            The estimator. A `ConvergenceWarning` says if it has not converged.
        """
        return self._hold(fitting.extend(self._current(), checkpoint_at(checkpoint)))

    def regret(self, competitor_values: Any) -> Regret:
        """Set the forecasts against a competitor's.

        Args:
            competitor_values: Its value at each row so far, (rows,), in the units of y.

        Returns:
            The `Regret`, beside its bounds.
        """
        return measure_regret(self._current(), competitor_values)

    def risk_bounds(self, noise: float | None = None) -> dict[str, Bound]:
        """Bound this fit's risk, if the truth is in the network's hull.

        Args:
            noise: The true noise's standard deviation in the units of y; by default the model's.

        Returns:
            A `Bound` under each of "corollary6", "theorem11" and "theorem12". The divergence of
            Theorem 11 is in nats, and the others are in the squared units of y.
        """
        return risk_bounds(self._current(), noise)
