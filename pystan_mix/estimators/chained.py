"""Fitting and extending, for the network and the Gaussian process."""

from typing import Any, Self

from pystan_mix.estimators import jobs
from pystan_mix.estimators.base import Estimator, FilePath
from pystan_mix.estimators.classifier import Classifier
from pystan_mix.estimators.regressor import Regressor
from pystan_mix.storage.saved import checkpoint_at


class Chained(Estimator):
    """An estimator that can run Markov chains."""

    _fitting: Any  # its model's module, with `fit` and `extend`

    def extend(self, *, checkpoint: FilePath | None = None) -> Self:
        """Finish an interrupted run, or lengthen a finished one. The earlier draws are unchanged.

        A number for `draws` is the total to reach or, once that is reached, how many to add.
        `"auto"` doubles a finished run, and goes on until the chains agree or time runs out.

        Args:
            checkpoint: A file to keep up to date, from which `load` and `extend` go on.

        Returns:
            The estimator. A `ConvergenceWarning` says if it has not converged.
        """
        return self._hold(self._fitting.extend(self._current(), checkpoint_at(checkpoint)))


class ChainedRegressor(Chained, Regressor):
    """One whose target is a measurement or a count."""

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
        censored: Any = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Find the posterior.

        Args:
            X: A data frame, or an array of shape (rows, columns), without an intercept.
            y: The target of each row. With `scale=True`, rows that lack one are dropped.
            sample_weight: The factor on each row's log-likelihood, (rows,).
            exposure: For counts, the factor on each row's mean, (rows,).
            censored: 1 or true where y is only a lower bound, -1 where an upper one, and else 0.
            checkpoint: A file to keep up to date, from which `load` and `extend` go on.

        Returns:
            The estimator. A `ConvergenceWarning` says if it has not converged.
        """
        task = jobs.task(
            self, X, y, sample_weight=sample_weight, exposure=exposure, censored=censored
        )
        return self._hold(self._fitting.fit(*task, checkpoint_at(checkpoint)))


class ChainedClassifier(Chained, Classifier):
    """One whose target is a class."""

    def fit(
        self, X: Any, y: Any, *, sample_weight: Any = None, checkpoint: FilePath | None = None
    ) -> Self:
        """Find the posterior.

        Args:
            X: A data frame, or an array of shape (rows, columns), without an intercept.
            y: The class of each row. With `scale=True`, rows that lack one are dropped.
            sample_weight: The factor on each row's log-likelihood, (rows,).
            checkpoint: A file to keep up to date, from which `load` and `extend` go on.

        Returns:
            The estimator. A `ConvergenceWarning` says if it has not converged.
        """
        task = jobs.task(self, X, y, sample_weight=sample_weight)
        return self._hold(self._fitting.fit(*task, checkpoint_at(checkpoint)))
