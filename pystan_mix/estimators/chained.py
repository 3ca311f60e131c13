"""Fitting and extending, for the network and the Gaussian process."""

from functools import partial
from typing import Any, Self

from pystan_mix.core.rows import Rows
from pystan_mix.estimators import jobs
from pystan_mix.estimators.base import Estimator, FilePath
from pystan_mix.estimators.classifier import Classifier
from pystan_mix.estimators.regressor import Regressor
from pystan_mix.stack.validation import remembering, validated
from pystan_mix.storage.saved import checkpoint_at, save


class Chained(Estimator):
    """An estimator that can run Markov chains."""

    _fitting: Any  # It is the model's module, which has `fit` and `extend`

    def extend(self, *, checkpoint: FilePath | None = None) -> Self:
        """Finish an interrupted run, or lengthen a finished one. The earlier draws are unchanged.

        A number for `draws` is the total to reach or, once that is reached, how many to add.
        `"auto"` doubles a finished run, and goes on until the chains agree or time runs out.

        Args:
            checkpoint: A file to keep up to date, from which `load` and `extend` go on.

        Returns:
            The estimator. A `ConvergenceWarning` says if it has not converged.
        """
        fit = self._fitting.extend(self._current(), checkpoint_at(checkpoint))
        return self._hold(self._validated(fit, None, checkpoint))

    def _fitted(self, X: Any, y: Any, checkpoint: FilePath | None, **row_values: Any) -> Any:
        """Return a new fit. `row_values` are the other arguments of `fit`, by name."""
        job, rows = jobs.task(self, X, y, **row_values)
        fit = self._fitting.fit(job, rows, remembering(checkpoint_at(checkpoint), rows))
        return self._validated(fit, rows, checkpoint)

    def _validated(self, fit: Any, rows: Rows | None, checkpoint: FilePath | None) -> Any:
        """Add the held-out forecasts that groups or a time call for, in the checkpoint too."""
        refit = partial(self._fitting.fit, fit.job, checkpoint=None)
        validated_fit = validated(fit, rows, refit)
        if checkpoint is not None and validated_fit is not fit:
            save(checkpoint, validated_fit)
        return validated_fit


class ChainedRegressor(Chained, Regressor):
    """One whose target is a measurement or a count."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        exposure: Any = None,
        censored: Any = None,
        groups: Any = None,
        *,
        trials: Any = None,
        event: Any = None,
        time: Any = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Find the posterior.

        Each value for a row may be given as the name of a column of X. That column is then no
        input of f, and is read again from every X that the fit is asked about.

        Args:
            X: A data frame, or an array of shape (rows, columns), without an intercept.
            y: The target of each row. With `scale=True`, rows that lack one are dropped.
            sample_weight: Each row's weight, which means what `weighting` says, (rows,).
            exposure: The factor on each row's mean, for counts and positive amounts, (rows,).
            censored: 1 or true where y is only a lower bound, -1 where an upper one, and else 0.
            groups: A label for each row, or several columns of them. Each group gets an effect, and
                the checks hold out whole groups.
            trials: The number of which each row's y is the successes, (rows,).
            event: The reverse of `censored`: true where the time was observed; or "column=value".
            time: A number or a date for each row. The fit adds a trend, seasons and correlated
                errors, and the checks forecast later rows from earlier.
            checkpoint: A file to keep up to date, from which `load` and `extend` go on.

        Returns:
            The estimator. A `ConvergenceWarning` says if it has not converged.
        """
        fit = self._fitted(
            X,
            y,
            checkpoint,
            sample_weight=sample_weight,
            exposure=exposure,
            censored=censored,
            groups=groups,
            trials=trials,
            event=event,
            time=time,
        )
        return self._hold(fit)


class ChainedClassifier(Chained, Classifier):
    """One whose target is a class."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Find the posterior.

        Each value for a row may be given as the name of a column of X. That column is then no
        input of f, and is read again from every X that the fit is asked about.

        Args:
            X: A data frame, or an array of shape (rows, columns), without an intercept.
            y: The class of each row. With `scale=True`, rows that lack one are dropped.
            sample_weight: Each row's weight, which means what `weighting` says, (rows,).
            groups: A label for each row, or several columns of them. Each group gets an effect, and
                the checks hold out whole groups.
            time: A number or a date for each row. The fit adds a trend, seasons and correlated
                errors, and the checks forecast later rows from earlier.
            checkpoint: A file to keep up to date, from which `load` and `extend` go on.

        Returns:
            The estimator. A `ConvergenceWarning` says if it has not converged.
        """
        fit = self._fitted(X, y, checkpoint, sample_weight=sample_weight, groups=groups, time=time)
        return self._hold(fit)
