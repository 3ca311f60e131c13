"""What all the estimators share: reading X and y, predicting, saving and reporting."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from pystan_mix.core.findings import Diagnosis
from pystan_mix.core.new_rows import NewRows, blanked
from pystan_mix.core.posterior import Posterior
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.estimators import jobs
from pystan_mix.estimators.answers import Answers
from pystan_mix.estimators.plots import Plots
from pystan_mix.settings import check_choice, check_flag, check_size, stream
from pystan_mix.storage import saved, to_stan
from pystan_mix.tables.encoder import warn_of_dropped
from pystan_mix.tables.frames import as_table
from pystan_mix.tables.target_scale import read_target
from pystan_mix.verdict.judge import judged
from pystan_mix.words import warn

FilePath = str | os.PathLike[str]
MAX_PREDICTED_DRAWS = 5e8  # So many take 4 GB.
_NEW_ROWS_STREAM = 2**31 + 3  # It is apart from the streams of any fit.


class Estimator(Answers, Plots, BaseEstimator):
    """An estimator checks arguments, fits, and holds the result in the internal `posterior_`."""

    # `scale` takes these, besides True and False.
    scale_words: ClassVar[tuple[str, ...]] = ("unskew",)
    scale: bool | str

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A saved file names its estimator, which must be neither a user's subclass nor a base.
        is_ours = cls.__module__.startswith("pystan_mix.")
        has_constructor = "__init__" in vars(cls)
        if is_ours and has_constructor:
            jobs.CLASSES[cls.__name__] = cls

    def diagnose(self) -> Diagnosis:
        """Say whether the predictions can be used, whether the chains converged, and what to try.

        Returns:
            A `Diagnosis`. Print it, or read `verdict`, `findings` and `converged`.
        """
        fit = self._current()
        # A copy has no cached diagnosis, which would be stale if `datatree_` had been edited.
        return judged(fit, replace(fit).diagnosis)

    def log_predictive_density(
        self,
        X: Any,
        y: Any,
        *,
        exposure: Any = None,
        trials: Any = None,
        censored: Any = None,
        event: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> np.ndarray:
        """Score new rows.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            y: The observed target of each row.
            exposure: The factor on each row's mean; by default the fit's column, or 1.
            trials: For successes, each row's number of trials; by default the fit's column, or 1.
            censored: 1 where y is only a lower bound, -1 where an upper one, and else 0.
            event: The reverse of `censored`: true where the time was observed.
            groups: Each row's groups; by default the fit's columns. An unknown group is a new one.
            time: Each row's time; by default the fit's column.

        Returns:
            The log density of each y in its own units, or the log probability of a count, a
            class or a censored tail, of shape (rows,).
        """
        new_rows = self._asked_about(X, groups, time, exposure, trials)
        rows = new_rows.to_score(y, censored, event)

        def log_density(law: Predictive, block: slice) -> np.ndarray:
            block_rows = rows.take(block)
            return law.log_density(block_rows.y, block_rows.censored)

        return blanked(new_rows.fit.by_blocks(rows, log_density), rows)

    def predict_draws(
        self,
        X: Any,
        of: str = "mean",
        *,
        exposure: Any = None,
        trials: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> np.ndarray:
        """Return posterior draws for each row, in sampling order.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            of: "mean" for the expected value, or "observation" for new values of y.
            exposure: The factor on each row's mean; by default the fit's column, or 1.
            trials: For successes, each row's number of trials; by default the fit's column, or 1.
            groups: Each row's groups; by default the fit's columns. An unknown group is a new one.
            time: Each row's time; by default the fit's column.

        Returns:
            An array of shape (chain, draw, rows), in the units of y. A classifier's "mean" is
            the probability of each class, on a further axis.
        """
        check_choice("of", of, "mean", "observation")
        new_rows = self._asked_about(X, groups, time, exposure, trials)
        fit = new_rows.fit
        labels = fit.job.labels
        n_rows = len(new_rows.table)
        check_size(
            f"All the draws for {n_rows:,} rows",
            n_rows * fit.n_draws * max(fit.family.n_classes, 1),
            MAX_PREDICTED_DRAWS,
            "Ask for fewer rows at a time, or use predict and predict_interval.",
        )
        rows = new_rows.to_predict()
        if of == "observation":
            y = fit.new_draws(rows, stream(fit.job.seed, _NEW_ROWS_STREAM))
            return labels.values[y] if labels else blanked(y, rows, axis=-1)
        means = fit.mean_draws(rows)
        if not labels:
            return blanked(means, rows, axis=-1)
        if fit.family.n_classes == 2:
            # The fit gives only the second class's probability.
            means = np.stack([1 - means, means], axis=-1)
        return means[..., labels.sorting]

    def report(self, path: FilePath | None = None) -> Any:
        """Write the fit's verdict and its evidence as one HTML file. This samples nothing.

        Args:
            path: The file to write, in a folder that exists.

        Returns:
            Without a path, the page for a notebook to show, whose `html` is its text.
        """
        # Imported here, since matplotlib takes a second and most programs never draw.
        from pystan_mix.report.layout import Shown, page_of, write_report

        if path is None:
            return Shown(page_of(self._with_draws()))
        return write_report(self._with_draws(), path)

    def to_stan(self, folder: FilePath, *, conditional: bool = False) -> None:
        """Write model.stan with its includes, data.json and inits.json, for stock cmdstanpy.

        The data hold the training rows. A stack gets a folder for each member.

        Args:
            folder: Where to write. It is made if need be, and no file in it is replaced.
            conditional: For a network, whether to write w | ξ in place of the posterior.
        """
        check_flag("conditional", conditional)
        to_stan.write_folder(self._with_draws(), Path(folder), conditional=conditional)

    def save(self, path: FilePath) -> None:
        """Write the fit, its training rows included, as one netCDF file that `load` reads.

        Args:
            path: The file to write, in a folder that exists. It is replaced whole or not at all.
        """
        saved.save(path, self._current(), self.diagnose())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = bool(self.scale)
        return tags

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unchanged, as scikit-learn asks."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _hold(self, fit: Posterior) -> Self:
        """Take a finished fit. Until then the earlier one stays, whatever goes wrong."""
        dropped = fit.dropped_columns
        earlier = getattr(self, "posterior_", None)
        # A fit that goes on keeps the very same settings, and need not repeat its warnings.
        if earlier is not None and earlier.job.settings is fit.job.settings:
            said_before = {column.name for column in earlier.dropped_columns}
            dropped = [column for column in dropped if column.name not in said_before]
        jobs.hold(self, fit)
        warn_of_dropped(dropped, stacklevel=3)
        diagnosis = fit.diagnosis
        if not diagnosis.converged:
            message = "\n- ".join([diagnosis.convergence, *diagnosis.problems])
            warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _current(self) -> Any:
        """Return the fit, under the arguments that the estimator has now."""
        check_is_fitted(self)
        return jobs.current_fit(self)

    def _with_draws(self) -> Any:
        """Return the current fit, and refuse one that has nothing to predict from."""
        fit = self._current()
        if not fit.n_draws:
            raise ValueError(
                "This is the checkpoint of a run that was interrupted during its warm-up, so it "
                "has no draws. Finish it with extend(), or with --resume."
            )
        return fit

    def _new_table(self, X: Any) -> Any:
        """Return X as a table. An array must be as wide as the training one."""
        table = as_table(X, self)
        if isinstance(table, np.ndarray):
            validate_data(self, table, reset=False, skip_check_array=True)
        return table

    def _new_rows(self, X: Any, y: Any) -> Rows:
        """Return further rows to fit."""
        table = self._new_table(X)
        return Rows(table, read_target(y, len(table), missing_allowed=bool(self.scale)))

    def _asked_about(
        self, X: Any, groups: Any = None, time: Any = None, exposure: Any = None, trials: Any = None
    ) -> NewRows:
        """Return rows to predict or to score, beside the fit that is to do so."""
        return NewRows(self._with_draws(), self._new_table(X), groups, time, exposure, trials)


def each_row(new_rows: NewRows, summarise: Callable[[Predictive, slice], np.ndarray]) -> np.ndarray:
    """Return a summary of each row's predictive law, which is NaN where there is no answer."""
    rows = new_rows.to_predict()
    return blanked(new_rows.fit.by_blocks(rows, summarise), rows)
