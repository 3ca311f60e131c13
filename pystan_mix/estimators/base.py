"""What all the estimators share: reading X and y, predicting, saving and reporting."""

import os
import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from pystan_mix.core.findings import Diagnosis
from pystan_mix.core.job import Job
from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import Posterior
from pystan_mix.estimators import jobs
from pystan_mix.settings import check_choice, check_fraction, check_size
from pystan_mix.storage import saved
from pystan_mix.tables.frames import as_table
from pystan_mix.tables.target_scale import read_target, target_name

FilePath = str | os.PathLike[str]
MAX_PREDICTED_DRAWS = 5e8  # 4 GB


class Estimator(BaseEstimator):
    """An estimator checks arguments, fits, and holds the result in the internal `posterior_`."""

    scale: bool

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("pystan_mix.") and "__init__" in vars(cls):
            jobs.CLASSES[cls.__name__] = cls

    def diagnose(self) -> Diagnosis:
        """Say whether the draws can be taken for the posterior, and if not, what to try.

        Returns:
            A `Diagnosis`. Print it, or read `converged` and `findings`.
        """
        return self._current().diagnosis

    def log_predictive_density(self, X: Any, y: Any) -> np.ndarray:
        """Score new rows.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            y: The observed target of each row.

        Returns:
            The log density of each y under its row's predictive law, (rows,), in the units of y.
        """
        fit, inputs = self._encoded(X)
        y = read_target(y, len(inputs), missing_allowed=False)
        return fit.by_blocks(inputs, lambda law, rows: law.log_density(y[rows]))

    def predict_draws(self, X: Any) -> np.ndarray:
        """Return the posterior draws of each row's expected value.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).

        Returns:
            An array of shape (chain, draw, rows), in sampling order and in the units of y.
        """
        fit, inputs = self._encoded(X)
        cure = "Ask for fewer rows at a time, or use predict and predict_interval."
        what = f"All the draws for {len(inputs):,} rows"
        check_size(what, len(inputs) * fit.n_draws, MAX_PREDICTED_DRAWS, cure)
        return fit.mean_draws(inputs)

    def report(self, path: FilePath) -> None:
        """Write the fit's verdict and its evidence as one HTML file. This samples nothing.

        Args:
            path: The file to write, in a folder that exists.
        """
        # Imported here, since matplotlib takes a second and most programs never draw.
        from pystan_mix.report.layout import write_report

        write_report(self._with_draws(), path)

    def save(self, path: FilePath) -> None:
        """Write the fit, its training rows included, as one netCDF file that `load` reads.

        Args:
            path: The file to write, in a folder that exists. It is replaced whole or not at all.
        """
        saved.save(path, self._current())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = bool(self.scale)
        return tags

    def _keep(self, given: dict[str, Any]) -> None:
        """Store a constructor's arguments unchanged, as scikit-learn asks."""
        vars(self).update({name: value for name, value in given.items() if name != "self"})

    def _task(self, X: Any, y: Any) -> tuple[Job, Observations]:
        """Return what a new fit is given."""
        table = as_table(X, self)
        job = jobs.new_job(self, table, target_name(y))
        return job, Observations.read(table, y, scale=self.scale)

    def _hold(self, fit: Posterior) -> Self:
        """Take a finished fit. Until then the earlier one stays, whatever goes wrong."""
        jobs.hold(self, fit)
        if not fit.diagnosis.converged:
            warnings.warn(str(fit.diagnosis), ConvergenceWarning, stacklevel=3)
        return self

    def _current(self) -> Any:
        check_is_fitted(self)
        return jobs.current_fit(self)

    def _with_draws(self) -> Any:
        if not (fit := self._current()).n_draws:
            raise ValueError(
                "This is the checkpoint of a run that was interrupted during its warm-up, so it "
                "has no draws. Finish it with extend(), or with --resume."
            )
        return fit

    def _new_table(self, X: Any) -> Any:
        if isinstance(table := as_table(X, self), np.ndarray):
            validate_data(self, table, reset=False, skip_check_array=True)
        return table

    def _new_rows(self, X: Any, y: Any) -> Observations:
        table = self._new_table(X)
        return Observations(table, read_target(y, len(table), missing_allowed=self.scale))

    def _encoded(self, X: Any) -> tuple[Posterior, np.ndarray]:
        fit = self._with_draws()
        return fit, fit.encode(self._new_table(X))


class Regressor(RegressorMixin, Estimator):
    """The base of the estimators whose target is a number."""

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the posterior mean of each row.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            return_std: Whether to return the standard deviation of a new y too, noise included.

        Returns:
            The means, of shape (rows,), or the pair (means, sds), in the units of y.
        """
        fit, inputs = self._encoded(X)
        if not return_std:
            return fit.by_blocks(inputs, lambda law, _: law.mean())
        return tuple(fit.by_blocks(inputs, lambda law, _: np.c_[law.mean(), law.sd()]).T)

    def predict_interval(self, X: Any, level: float = 0.9, of: str = "observation") -> np.ndarray:
        """Return an interval for each row, with equal probability in both tails.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            level: The probability inside each interval, between 0 and 1.
            of: "observation" for a new y, noise included, or "mean" for its expected value.

        Returns:
            The lower and upper ends, of shape (rows, 2), in the units of y.
        """
        check_fraction("level", level)
        check_choice("of", of, "observation", "mean")
        fit, inputs = self._encoded(X)
        return fit.by_blocks(inputs, lambda law, _: law.interval(level, of))

    def predict_frame(self, X: Any, level: float = 0.9) -> pd.DataFrame:
        """Return each row's prediction and interval, in one pass over the draws.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            level: The probability that a new y lies in its interval, between 0 and 1.

        Returns:
            The columns mean, sd, lower and upper, in the units of y, with the index of X.
        """
        check_fraction("level", level)
        fit, inputs = self._encoded(X)
        found = fit.by_blocks(
            inputs, lambda law, _: np.c_[law.mean(), law.sd(), law.interval(level)]
        )
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(found, index, ["mean", "sd", "lower", "upper"])
