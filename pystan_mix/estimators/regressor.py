"""What the estimators of numbers share."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from pystan_mix.core.new_rows import blanked
from pystan_mix.core.predictive import Predictive
from pystan_mix.estimators.base import Estimator, each_row
from pystan_mix.settings import check_choice, check_fraction
from pystan_mix.tables.target_scale import read_target


class Regressor(RegressorMixin, Estimator):
    """The base of the estimators whose target is a number."""

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        *,
        exposure: Any = None,
        trials: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> Any:
        """Return the posterior mean of each row.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            return_std: Whether to return the standard deviation of a new y too, noise included.
            exposure: The factor on each row's mean; by default the fit's column, or 1.
            trials: For successes, each row's number of trials; by default the fit's column, or 1.
            groups: Each row's groups; by default the fit's columns. An unknown group is a new one.
            time: Each row's time; by default the fit's column.

        Returns:
            The means, of shape (rows,), or the pair (means, sds), in the units of y.
        """
        new_rows = self._asked_about(X, groups, time, exposure, trials)
        if not return_std:
            rows = new_rows.to_predict()
            return blanked(new_rows.fit.means(rows), rows)
        means, sds = each_row(new_rows, lambda law, _: np.c_[law.mean(), law.sd()]).T
        return means, sds

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        trials: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> float:
        """Return the R² of `predict`.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            y: The observed target of each row.
            sample_weight: Each row's weight; by default the fit's column, or equal weights.
            exposure: The factor on each row's mean; by default the fit's column, or 1.
            trials: For successes, each row's number of trials; by default the fit's column, or 1.
            groups: Each row's groups; by default the fit's columns. An unknown group is a new one.
            time: Each row's time; by default the fit's column.

        Returns:
            One less the ratio of the squared errors to those of always predicting the average.
        """
        means = self.predict(X, exposure=exposure, trials=trials, groups=groups, time=time)
        weights = self._asked_about(X).weights(sample_weight)
        unanswered = np.isnan(means)
        if unanswered.any():
            # A row without an answer gets no weight, and a number in place of its NaN.
            if weights is None:
                weights = np.ones(len(means))
            weights = np.where(unanswered, 0, weights)
            means = np.where(unanswered, 0, means)
        return float(r2_score(y, means, sample_weight=weights))

    def predict_interval(
        self,
        X: Any,
        level: float = 0.9,
        of: str = "observation",
        *,
        exposure: Any = None,
        trials: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> np.ndarray:
        """Return an interval for each row, with equal probability in both tails.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            level: The probability inside each interval, between 0 and 1.
            of: "observation" for a new y, noise included, or "mean" for its expected value.
            exposure: The factor on each row's mean; by default the fit's column, or 1.
            trials: For successes, each row's number of trials; by default the fit's column, or 1.
            groups: Each row's groups; by default the fit's columns. An unknown group is a new one.
            time: Each row's time; by default the fit's column.

        Returns:
            The lower and upper ends, of shape (rows, 2), in the units of y.
        """
        check_fraction("level", level)
        check_choice("of", of, "observation", "mean")
        new_rows = self._asked_about(X, groups, time, exposure, trials)
        if of == "observation":
            return each_row(new_rows, lambda law, _: law.interval(level))
        rows = new_rows.to_predict()
        return blanked(new_rows.fit.mean_intervals(rows, level), rows)

    def predict_frame(
        self,
        X: Any,
        level: float = 0.9,
        *,
        exposure: Any = None,
        trials: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> pd.DataFrame:
        """Return each row's prediction and interval, in one pass over the draws.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            level: The probability that a new y lies in its interval, between 0 and 1.
            exposure: The factor on each row's mean; by default the fit's column, or 1.
            trials: For successes, each row's number of trials; by default the fit's column, or 1.
            groups: Each row's groups; by default the fit's columns. An unknown group is a new one.
            time: Each row's time; by default the fit's column.

        Returns:
            The columns mean, sd, lower and upper, in the units of y, with the index of X.
        """
        check_fraction("level", level)

        def summarise(law: Predictive, _: slice) -> np.ndarray:
            return np.c_[law.mean(), law.sd(), law.interval(level)]

        summaries = each_row(self._asked_about(X, groups, time, exposure, trials), summarise)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(summaries, index=index, columns=["mean", "sd", "lower", "upper"])

    def predict_quantiles(
        self,
        X: Any,
        quantiles: Any,
        *,
        exposure: Any = None,
        trials: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> np.ndarray:
        """Return quantiles of a new y. Those of a count are whole numbers.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            quantiles: The probabilities, each between 0 and 1.
            exposure: The factor on each row's mean; by default the fit's column, or 1.
            trials: For successes, each row's number of trials; by default the fit's column, or 1.
            groups: Each row's groups; by default the fit's columns. An unknown group is a new one.
            time: Each row's time; by default the fit's column.

        Returns:
            An array of shape (rows, quantiles), in the units of y.
        """
        probabilities = np.ravel(quantiles).tolist()
        if not probabilities:
            check_fraction("quantiles", quantiles)  # This refuses it, in the usual words.
        for probability in probabilities:
            check_fraction("quantiles", probability)

        def summarise(law: Predictive, _: slice) -> np.ndarray:
            return np.column_stack([law.quantile_at(probability) for probability in probabilities])

        return each_row(self._asked_about(X, groups, time, exposure, trials), summarise)

    def predict_cdf(
        self,
        X: Any,
        y: Any,
        *,
        exposure: Any = None,
        trials: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> np.ndarray:
        """Return the probability that a new observation is at most y.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            y: A number, or one for each row, in the units of the target.
            exposure: The factor on each row's mean; by default the fit's column, or 1.
            trials: For successes, each row's number of trials; by default the fit's column, or 1.
            groups: Each row's groups; by default the fit's columns. An unknown group is a new one.
            time: Each row's time; by default the fit's column.

        Returns:
            P(Y <= y) for each row, of shape (rows,).
        """
        new_rows = self._asked_about(X, groups, time, exposure, trials)
        n_rows = len(new_rows.table)
        if np.ndim(y) == 0:
            y = np.full(n_rows, y)
        limits = np.asarray(y, float)
        # An infinite limit is a fair question, but `read_target` would refuse it.
        limits = np.where(np.isinf(limits), np.sign(limits) * 1e300, limits)
        limits = read_target(limits, n_rows, missing_allowed=False)

        def probability_below(law: Predictive, block: slice) -> np.ndarray:
            return law.tail(limits[block]).clip(0, 1)

        with np.errstate(over="ignore"):
            return each_row(new_rows, probability_below)
