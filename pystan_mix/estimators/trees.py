"""The trees among a stack's `estimators_`. They predict, and have no posterior of their own."""

from typing import Any, Self

from pystan_mix.estimators import jobs
from pystan_mix.estimators.classifier import Classifier
from pystan_mix.estimators.regressor import Regressor
from pystan_mix.trees import fitting


class TreesRegressor(Regressor):
    """Extra trees or boosted ones, with a family's law about their mean.

    Args:
        method: "extra" for an average of deep random trees, or "boosted" for a sum of small ones.
        family: The law of y, as for the other regressors.
        zeros: Whether the chance of a zero has a function of its own.
        scale: Whether to encode the inputs and standardise y; or "unskew", for long tails too.
        random_state: A seed or a generator. None follows `np.random.seed`.
        n_jobs: How many cores to use, or -1 for all. The fit does not depend on it.
        progress: It has no effect, since trees are quick.
    """

    def __init__(
        self,
        method: str = "boosted",
        *,
        family: str = "normal",
        zeros: bool | str = "auto",
        scale: bool | str = True,
        random_state: Any = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self._keep(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None, *, trials: Any = None
    ) -> Self:
        """Grow the trees. The arguments are as for a stack's `fit`."""
        extras = {"sample_weight": sample_weight, "exposure": exposure, "trials": trials}
        job, rows = jobs.task(self, X, y, **extras)
        return self._hold(fitting.fit(job, rows, checkpoint=None))


class TreesClassifier(Classifier):
    """Extra trees or boosted ones, for labels. The arguments are as for `TreesRegressor`."""

    def __init__(
        self,
        method: str = "boosted",
        *,
        scale: bool | str = True,
        random_state: Any = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. The arguments are as for a stack's `fit`."""
        job, rows = jobs.task(self, X, y, sample_weight=sample_weight)
        return self._hold(fitting.fit(job, rows, checkpoint=None))
