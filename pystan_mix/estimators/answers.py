"""The questions that every estimator answers."""

from dataclasses import replace
from typing import Any

import pandas as pd

from pystan_mix.core.new_rows import NewRows
from pystan_mix.effects import cautions, scores
from pystan_mix.effects.answers import Question
from pystan_mix.effects.coefficients import coefficients, group_effects
from pystan_mix.effects.comparison import Comparison
from pystan_mix.effects.estimands import estimand_of
from pystan_mix.effects.shapley import shapley_values
from pystan_mix.verdict.judge import warn_unless_good

# Importance predicts so many rows at so many draws for every column, which bounds its time.
_IMPORTANCE_ROWS = 500
_IMPORTANCE_DRAWS = 400


class Answers:
    """Averages are taken within each posterior draw, and over the population of any groups.

    They are for an exposure of 1, or a single trial.
    """

    def effect(
        self,
        column: Any,
        values: Any = None,
        X: Any = None,
        by: Any = None,
        level: float = 0.9,
        *,
        quantile: float | None = None,
        above: float | None = None,
        horizon: float | None = None,
    ) -> pd.DataFrame:
        """Return the average prediction with one column set to each of some values.

        Args:
            column: Its name, or its position in an array.
            values: As they stand in the table; by default its levels, or a grid over its range.
            X: The rows to average over; by default the training rows.
            by: A column, for an answer within each of its levels or quartiles.
            level: The probability inside each interval, between 0 and 1.
            quantile: To answer for this quantile of y among all the rows, and not for its mean.
            above: To answer for the probability that y is above this value.
            horizon: To answer for the mean of min(y, horizon). For censored times that is the
                default, with `horizon_`; infinity asks for their plain mean.

        Returns:
            The columns value, mean, lower and upper, in the units of y. For labels they are the
            probability of `levels_[1]` or, with more than two, of each `class`.
        """
        of = estimand_of(self._with_draws(), quantile, above, horizon)
        return self._question(X, level, of=of).effect(column, values, by)

    def contrast(
        self,
        column: Any,
        first: Any = None,
        second: Any = None,
        X: Any = None,
        by: Any = None,
        level: float = 0.9,
        *,
        step: Any = None,
        ratio: bool | str = False,
        compare: bool = False,
        quantile: float | None = None,
        above: float | None = None,
        horizon: float | None = None,
    ) -> pd.DataFrame:
        """Compare the average prediction at two values of one column.

        Args:
            column: Its name, or its position in an array.
            first: The value to start from, as it stands in the table.
            second: The value to go to.
            X: The rows to average over; by default the training rows.
            by: A column, for an answer within each of its levels or quartiles.
            level: The probability inside each interval, between 0 and 1.
            step: In place of two values, what to add to each row's own; for a date, in days.
            ratio: Whether to divide the second average by the first, and not subtract; or "odds",
                to divide the odds of two average probabilities.
            compare: Whether to give each part of `by` less the first part, or over it for a ratio.
            quantile: To answer for this quantile of y among all the rows, and not for its mean.
            above: To answer for the probability that y is above this value.
            horizon: To answer for the mean of min(y, horizon). For censored times that is the
                default, with `horizon_`; infinity asks for their plain mean.

        Returns:
            The columns mean, lower and upper, as for `effect`, and the probability that the
            second average is the larger.
        """
        of = estimand_of(self._with_draws(), quantile, above, horizon)
        asked = Comparison(first, second, step, ratio)
        return self._question(X, level, of=of).contrast(column, asked, by, compare=compare)

    def importance(self, X: Any = None, level: float = 0.9) -> pd.DataFrame:
        """Return how far shuffling each column moves the prediction.

        Args:
            X: The rows to shuffle; by default the training rows.
            level: The probability inside each interval, between 0 and 1.

        Returns:
            The columns mean, lower and upper, in the units of y, with a row for each column that
            is used, most important first. An additive effect scores its own standard deviation.
        """
        question = self._question(
            X, level, most_rows=_IMPORTANCE_ROWS, most_draws=_IMPORTANCE_DRAWS
        )
        return question.importance()

    def explain(
        self,
        X: Any,
        *,
        exposure: Any = None,
        trials: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> pd.DataFrame:
        """Share each row's prediction out among the columns, by their Shapley values.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            exposure: The factor on each row's mean; by default the fit's column, or 1.
            trials: For successes, each row's number of trials; by default the fit's column, or 1.
            groups: Each row's groups; by default the fit's columns. An unknown group is a new one.
            time: Each row's time; by default the fit's column.

        Returns:
            A column for each that the fit uses, and "baseline", the training rows' average. A row
            sums to its prediction, or to the probability of `levels_[1]`. With more than two
            classes, there is a row for each row and class.
        """
        new_rows = self._asked_about(X, groups, time, exposure, trials)
        rows = new_rows.to_predict()
        index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(rows))
        return shapley_values(new_rows.fit, rows, index)

    def coefficients(self, level: float = 0.9) -> pd.DataFrame:
        """Return the formula's coefficients, on the link's scale and in the table's units.

        Args:
            level: The probability inside each interval, between 0 and 1.

        Returns:
            The columns mean, sd, lower and upper. The rows are "Intercept", linear terms such as
            "day" and "arm[old]", "sd(subject)", "sd(day | subject)", "cor(Intercept, day |
            subject)", the sizes of any curves, and the family's parameters.
        """
        fit = self._with_draws()
        cautions.warn_if_unconverged(fit)
        return coefficients(fit, level)

    def group_effects(self, grouping: str | None = None, level: float = 0.9) -> pd.DataFrame:
        """Return how far each group lies from the population, on the link's scale.

        Args:
            grouping: The column that marks the groups, or "a:b" for nested ones; by default the
                first.
            level: The probability inside each interval, between 0 and 1.

        Returns:
            The columns mean, sd, lower and upper, with a row for each group and term.
        """
        fit = self._with_draws()
        cautions.warn_if_unconverged(fit)
        return group_effects(fit, grouping, level)

    def evaluate(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
        trials: Any = None,
        censored: Any = None,
        event: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> pd.Series:
        """Score the fit on rows that it has not seen.

        Args:
            X: A data frame with the training columns, or an array of shape (rows, columns).
            y: The observed target of each row.
            sample_weight: Each row's weight; by default the fit's column, or equal weights.
            exposure: The factor on each row's mean; by default the fit's column, or 1.
            trials: For successes, each row's number of trials; by default the fit's column, or 1.
            censored: 1 where y is only a lower bound, -1 where an upper one, and else 0.
            event: The reverse of `censored`: true where the time was observed.
            groups: Each row's groups; by default the fit's columns. An unknown group is a new one.
            time: Each row's time; by default the fit's column.

        Returns:
            log_score, per row; then rmse and crps in the units of y and the coverage of 90%
            intervals, over the uncensored rows; and for censored times Harrell's concordance.
            Labels have accuracy, brier, auc and average_precision instead.
        """
        new_rows = self._asked_about(X, groups, time, exposure, trials)
        rows = new_rows.to_score(y, censored, event)
        weights = new_rows.weights(sample_weight)
        return scores.evaluate(new_rows.fit, replace(rows, weights=weights))

    def to_arviz(self) -> Any:
        """Return the fit as the installed ArviZ takes it, for `summary`, `loo` or `compare`.

        Returns:
            A DataTree, or an InferenceData for ArviZ 0.x, with the groups log_likelihood,
            posterior_predictive and observed_data of the rows that the fit keeps.
        """
        return scores.for_arviz(self._with_draws())

    def _question(self, X: Any, level: float, **options: Any) -> Question:
        fit = self._with_draws()
        rows = None if X is None else self._asked_about(X).to_average()
        cautions.warn_if_unconverged(fit)
        cautions.warn_of_few_groups(fit)
        warn_unless_good(fit)
        return Question(fit, rows, level, **options)

    # `Estimator` supplies these two.

    def _with_draws(self) -> Any:
        raise NotImplementedError

    def _asked_about(
        self, X: Any, groups: Any = None, time: Any = None, exposure: Any = None, trials: Any = None
    ) -> NewRows:
        raise NotImplementedError
