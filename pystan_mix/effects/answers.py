"""Effects, contrasts and importance of any posterior, in the units of y."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from pystan_mix.core.posterior import Posterior
from pystan_mix.core.rows import Rows
from pystan_mix.effects.cautions import warn_of_rare, warn_of_strange
from pystan_mix.effects.columns import Input
from pystan_mix.effects.comparison import Change, Comparison
from pystan_mix.effects.estimands import Estimand, Mean, Quantile, estimand_of
from pystan_mix.engine.parallel import in_threads
from pystan_mix.settings import check_flag, check_fraction, stream
from pystan_mix.tables import Column, ExtrapolationWarning
from pystan_mix.terms.groups import in_typical_groups

Answer = list[dict[str, Any]]  # the rows of a table, each by its columns' names

# The draws are found for so many rows at a time, which bounds the memory.
_BLOCK_ROWS = 500
# A column of numbers with at most so many values is shown at each of them, and not on a grid.
_FEW_VALUES = 12


@dataclass(frozen=True, eq=False)
class Question:
    """A fit, and how its answers are found.

    Averages are taken within each draw. They run over the `given` rows, or else the training rows.
    """

    fit: Posterior
    given: Rows | None = None  # They are encoded.
    level: float = 0.9
    # These bound the time of an answer. Past them rows are sampled, and draws thinned.
    most_rows: int = 2000
    most_draws: int = 1000
    # The draws are centred on the average of so many predictions. 0 leaves them as they are.
    most_predictions: int = 20_000
    of: Estimand | None = None  # by default the mean, within any follow-up
    keeps_groups: bool = False  # or else its averages are over the population of groups

    def __post_init__(self) -> None:
        check_fraction("level", self.level)
        if self.given is not None and not len(self.given):
            raise ValueError("X has no rows to average over. Give some, or leave X out.")

    @cached_property
    def population(self) -> Rows:
        """The distinct rows to average over, weighted so as to add up to the observations."""
        rows = self.fit.observations
        if self.given is not None:
            rows = replace(self.given, y=np.zeros(len(self.given))).labelled()
        weights = None
        if rows.weights is not None:
            weights = rows.weights * rows.count / rows.weights.sum()
        # Rows that differ only in their y, their censoring, exposure or trials are alike here.
        return Rows(rows.inputs, np.zeros(len(rows)), weights, covariates=rows.covariates).merged()

    @cached_property
    def sample(self) -> Rows:
        """A sample of them, in which each row counts alike."""
        return replace(self.population.sample(self.most_rows), weights=None)

    @cached_property
    def estimand(self) -> Estimand:
        return self.of or estimand_of(self.fit)

    def draws(self, rows: Rows) -> np.ndarray:
        """Return the estimand, (draw, row, class), with one class unless there are over two."""
        return self.estimand.draws(self.fit, rows, self.fit.every(self.most_draws))

    def average(self, rows: Rows, change: Change, n_averages: int) -> np.ndarray:
        """Return the estimand over all the changed rows, (draw, class).

        An answer's `n_averages` share twice the allowance of rows, but each gets at least a tenth.
        """
        most_rows = max(self.most_rows // 10, 2 * self.most_rows // max(n_averages, 2))
        estimand = self.estimand
        if not isinstance(estimand, Mean):
            return self._quantile(estimand, change(self._in_population(rows.thinned(most_rows))))
        draws = self._weighted_average(rows.thinned(most_rows), change, self.draws)
        if not self.most_predictions:
            return draws

        def predictions(block: Rows) -> np.ndarray:
            return estimand.predictions(self.fit, block).reshape(1, len(block), -1)

        # The predictions are free of Monte Carlo error, and can afford more rows.
        more_rows = rows.thinned(max(most_rows, self.most_predictions // n_averages))
        centre = self._weighted_average(more_rows, change, predictions)
        # Dividing before adding keeps the sum from overflowing.
        mean_of_draws = (draws / len(draws)).sum(axis=0)
        return np.minimum(_moved(draws, mean_of_draws, centre), estimand.ceiling(self.fit))

    def _quantile(self, estimand: Quantile, rows: Rows) -> np.ndarray:
        """Return its draws, with their median at the quantile of the predictions."""
        draws = self.draws(rows)
        support = self.fit.family.support
        if support.discrete or np.isin(draws, support.atoms).any():  # they must stay on its values
            return draws
        centre = estimand.prediction(self.fit, rows)
        return np.minimum(_moved(draws, np.median(draws, axis=0), centre), support.highest)

    def _in_population(self, rows: Rows) -> Rows:
        return in_typical_groups(rows) if self._averages_over_groups else rows

    def _weighted_average(
        self, rows: Rows, change: Change, values_at: Callable[[Rows], np.ndarray]
    ) -> np.ndarray:
        """Average values (draw, row, class) over the changed rows, in bounded memory."""
        rows = self._in_population(rows)
        weights = np.asarray(rows.weights)
        shares = weights / np.sum(weights)
        blocks = rows.blocks(_BLOCK_ROWS)
        return np.sum(
            [shares[each] @ values_at(change(rows.take(each))) for each in blocks], axis=0
        )

    @property
    def _averages_over_groups(self) -> bool:
        """The groups at hand are a sample, and an average of their own slopes is too sure."""
        codings = self.fit.encoder.codings.values()
        return not self.keeps_groups and any(getattr(each, "is_named", False) for each in codings)

    def _about(self, column: Input, by: Any) -> Self:
        """Return the question that keeps each row in its group, if it is about groups."""
        columns = [column] if by is None else [column, Input.named(self.fit.encoder, by)]
        is_about_groups = any(each.column.kind == "groups" for each in columns)
        return replace(self, keeps_groups=True) if is_about_groups else self

    def effect(self, name: Any, values: Any = None, by: Any = None) -> pd.DataFrame:
        """Return the average prediction with a column set to each value."""
        column = Input.named(self.fit.encoder, name)
        if values is None:
            values = self._default_values(column)
        values = [values] if np.ndim(values) == 0 else list(values)
        if not values:
            raise ValueError("values is empty. Give some, or leave it out.")
        outputs = column.encoded(values)
        warn_of_rare(self.fit, column, values, outputs)
        question = self._about(column, by)

        def answer(rows: Rows) -> Answer:
            records = []
            for value, output in zip(values, outputs, strict=True):
                draws = question.average(rows, partial(column.set_to, encoded=output), len(values))
                records += [{"value": value} | summary for summary in self._summaries(draws)]
            return records

        return self.table(answer, by)

    def _default_values(self, column: Input) -> np.ndarray:
        """Return the levels, the few numbers that were seen, or a grid over the range."""
        seen = pd.Series(column.values(self.fit.observations)).dropna().unique()
        if not column.is_category and len(seen) <= _FEW_VALUES:
            return np.sort(seen)
        values, _ = self.fit.encoder.sweep(column.name)
        return values

    def contrast(
        self, name: Any, asked: Comparison, by: Any = None, *, compare: bool = False
    ) -> pd.DataFrame:
        """Return the second average prediction less the first, or over it.

        To `compare` is to set each part of `by` against the first part in the same way.
        """
        column = Input.named(self.fit.encoder, name)
        check_flag("compare", compare)
        if compare and by is None:
            raise ValueError("compare sets the parts of a column side by side. Name one with `by`.")
        asked.check(self.fit, self.estimand)
        question = self._about(column, by)
        changes = asked.changes(self.fit, column)
        earlier: list[np.ndarray] = []  # the draws of each part so far

        def answer(rows: Rows) -> Answer:
            sampled = rows.sample(self.most_rows)
            compared = np.concatenate([change(sampled).inputs for change in changes])
            warn_of_strange(self.fit, column, compared)
            with warnings.catch_warnings():
                # Changing the sampled rows has already given any such warning.
                warnings.simplefilter("ignore", ExtrapolationWarning)
                before, after = (question.average(rows, change, len(changes)) for change in changes)
            draws = asked.of_averages(before, after)
            earlier.append(draws)
            if compare:
                if len(earlier) == 1:
                    return []
                draws = draws / earlier[0] if asked.ratio else draws - earlier[0]
            chances_of_rise = (draws > bool(asked.ratio)).mean(axis=0)
            return [
                summary | {"probability": chance}
                for summary, chance in zip(self._summaries(draws), chances_of_rise, strict=True)
            ]

        table = self.table(answer, by)
        if compare and len(earlier) < 2:
            raise ValueError(
                f"{by!r} is the same in all these rows, so there is nothing to compare."
            )
        return table

    def importance(self) -> pd.DataFrame:
        """Return how far shuffling each column moves the prediction, most important first."""
        encoder = self.fit.encoder
        # The spread between named groups is among the coefficients.
        columns = [
            column
            for column in encoder.columns
            if column.is_used and not getattr(encoder.codings[column.name], "is_named", False)
        ]
        unshuffled = self._unshuffled

        def size(column: Column) -> dict[str, float]:
            changes = self.shuffled(Input(encoder, column)) - unshuffled
            # The mean square is halved, so that an additive effect scores its own sd.
            return self._size_of(changes / np.sqrt(2))

        names = [column.name for column in columns]
        summaries = in_threads(size, columns, self.fit.job.current["n_jobs"])
        table = pd.DataFrame(
            summaries,
            index=pd.Index(names, name="column"),
            columns=["mean", "lower", "upper"],
            dtype=float,
        )
        return table.clip(lower=0).sort_values("mean", ascending=False, kind="stable")

    def interaction(self, first: str, second: str) -> dict[str, float]:
        """Return, on importance's scale, how far one column's effect depends on the other."""
        first_column = Input.named(self.fit.encoder, first)
        second_column = Input.named(self.fit.encoder, second)
        both = self.shuffled(first_column, second_column)
        only_first = self.shuffled(first_column)
        # The None keeps this column in second place, so that it is shuffled as in `both`.
        only_second = self.shuffled(None, second_column)
        not_additive = both - only_first - only_second + self._unshuffled
        return self._size_of(not_additive / 2)

    def shuffled(self, *columns: Input | None) -> np.ndarray:
        """Return the draws with each of these columns shuffled. Its place fixes the order."""
        rows = self.sample
        for place, column in enumerate(columns):
            if column is not None:
                order = stream(0, place).permutation(len(rows))
                rows = column.set_to(rows, column.encoded_at(self.sample)[order])
        return self.draws(rows)

    @cached_property
    def _unshuffled(self) -> np.ndarray:
        return self.draws(self.sample)

    def _size_of(self, changes: np.ndarray) -> dict[str, float]:
        """Summarise each draw's root mean square change, in the direction of the mean change alone.

        The size of a draw's whole change would count mere doubt about a column as its importance.
        """
        # In this unit no square overflows.
        unit = np.abs(changes).max() or 1.0
        by_draw = changes.reshape(len(changes), -1) / unit
        mean = by_draw.mean(axis=0)
        length = np.linalg.norm(mean)
        # The floor is for a column that changes nothing.
        sizes = unit * (by_draw @ mean) / max(length * np.sqrt(len(mean)), 1e-300)
        summary = self._mean_and_interval(sizes)
        # Noise may have chosen that direction, out of many. So no change at all is ruled out only
        # if it lies outside a ball that holds nearly all the draws.
        radius = np.quantile(np.linalg.norm(by_draw - mean, axis=1), (1 + self.level) / 2)
        return summary if length > radius else summary | {"lower": 0.0}

    def _mean_and_interval(self, draws: np.ndarray) -> dict[str, float]:
        lower, upper = np.quantile(draws, [(1 - self.level) / 2, (1 + self.level) / 2]).tolist()
        # Dividing before adding keeps the sum from overflowing.
        mean = float((draws / len(draws)).sum())
        return {"mean": mean, "lower": lower, "upper": upper}

    def _summaries(self, draws: np.ndarray) -> Answer:
        """Summarise draws (draw, class) in one row, or in one for each of more than two classes."""
        labels = self.fit.job.labels
        if labels and draws.shape[1] > 1:
            return [
                {"class": name} | self._mean_and_interval(class_draws)
                for name, class_draws in zip(labels.classes, draws.T, strict=True)
            ]
        return [self._mean_and_interval(draws[:, 0])]

    def table(self, answer: Callable[[Rows], Answer], by: Any) -> pd.DataFrame:
        """Return the answer for all the rows, or for each level or quartile of the column `by`."""
        population = self.population
        if by is None:
            return pd.DataFrame(answer(population))
        column = Input.named(self.fit.encoder, by)
        places = column.parts(population)
        parts = {key: population.take(rows) for key, rows in places.items()}
        if column.is_category:
            levels = [key for key in parts if not pd.isna(key)]
            outputs = [column.encoded_at(parts[level])[0] for level in levels]
            warn_of_rare(self.fit, column, levels, np.array(outputs))

        answers = [answer(rows) for rows in parts.values()]
        keys = []
        records = []
        for key, part_answer in zip(parts, answers, strict=True):
            keys += [key] * len(part_answer)
            records += part_answer
        table = pd.DataFrame(records)
        # The user's column may be called "mean", or like any other column of the answer.
        heading = f"{column.name} (by)" if column.name in table else column.name
        table.insert(0, heading, keys)
        return table


def _moved(draws: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Move draws so that one value goes to another. Positive ones are scaled, and so stay so."""
    if draws.min() <= 0 or end.min() <= 0:
        return draws + (end - start)
    return draws * (end / start)
