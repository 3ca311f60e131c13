"""Effects, contrasts and importance of any posterior, in the units of y."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from pystan_mix.core.posterior import Posterior
from pystan_mix.core.rows import Rows
from pystan_mix.effects.cautions import warn_of_rare, warn_of_strange
from pystan_mix.effects.columns import Input
from pystan_mix.settings import check_flag, check_fraction, stream
from pystan_mix.tables import ExtrapolationWarning

Change = Callable[[np.ndarray], np.ndarray]  # of encoded rows
_BLOCK_ROWS = 500


@dataclass(frozen=True, eq=False)
class Question:
    """Averages run over `given`, or else the training rows, within each of some draws."""

    fit: Posterior
    given: Rows | None = None  # encoded
    level: float = 0.9
    # These bound the time of an answer. Past them rows are sampled, and draws thinned.
    most_rows: int = 2000
    most_draws: int = 1000
    most_predictions: int = 20_000  # on which the draws are centred; 0 leaves them as they are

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
        weights = None if rows.weights is None else rows.weights * rows.count / rows.weights.sum()
        # Rows that differ only in their y, their censoring or their exposure are alike here.
        return Rows(rows.inputs, np.zeros(len(rows)), weights, covariates=rows.covariates).merged()

    @cached_property
    def sample(self) -> Rows:
        """A sample of them, in which each row counts alike."""
        return replace(self.population.sample(self.most_rows), weights=None)

    def draws(self, rows: Rows) -> np.ndarray:
        """Return the mean of y, (draw, row, class), with one class unless there are over two."""
        by_chain = self.fit.mean_draws(rows, self.fit.every(self.most_draws))
        return np.atleast_3d(np.concatenate(by_chain))

    def average(self, rows: Rows, changed: Change, averages: int) -> np.ndarray:
        """Return that averaged over the changed rows, (draw, class), as one of so many averages."""
        most_rows = max(self.most_rows // 10, 2 * self.most_rows // max(averages, 2))
        draws = _weighted_sum(rows.thinned(most_rows), changed, self.draws)
        if not self.most_predictions:
            return draws

        def predicted(block: Rows) -> np.ndarray:
            return self.fit.means(block).reshape(1, len(block), -1)

        # The predictions are free of Monte Carlo error, and can afford more rows.
        more_rows = rows.thinned(max(most_rows, self.most_predictions // averages))
        centre = _weighted_sum(more_rows, changed, predicted)
        present = (draws / len(draws)).sum(axis=0)
        if draws.min() <= 0 or centre.min() <= 0:
            return draws + (centre - present)
        return np.minimum(draws * (centre / present), 1 if self.fit.job.labels else np.inf)

    def effect(self, name: Any, values: Any = None, by: Any = None) -> pd.DataFrame:
        """Return the average prediction with a column set to each value."""
        column = Input.named(self.fit.encoder, name)
        if values is None:
            seen = pd.Series(column.values(self.fit.observations.inputs)).dropna().unique()
            few = column.column.kind != "category" and len(seen) <= 12
            values = np.sort(seen) if few else self.fit.encoder.sweep(column.column.name)[0]
        values = [values] if np.ndim(values) == 0 else list(values)
        if not values:
            raise ValueError("values is empty. Give some, or leave it out.")
        outputs = column.encoded(values)
        warn_of_rare(self.fit, column, values, outputs)

        def answer(rows: Rows) -> list[dict[str, Any]]:
            found = []
            for value, output in zip(values, outputs, strict=True):
                draws = self.average(rows, partial(column.set_to, outputs=output), len(values))
                found += [{"value": value} | each for each in self._described(draws)]
            return found

        return self.table(answer, by)

    def contrast(
        self, name: Any, first: Any, second: Any, step: Any, ratio: bool, by: Any
    ) -> pd.DataFrame:
        """Return the second average prediction less the first, or over it."""
        column = Input.named(self.fit.encoder, name)
        check_flag("ratio", ratio)
        if (first is None) != (second is None) or (first is None) == (step is None):
            raise ValueError(
                "A contrast takes two values of the column, or else a step. Give one or the other."
            )
        changes: list[Change] = [lambda inputs: inputs, partial(column.stepped, step=step)]
        if step is None:
            outputs = column.encoded([first, second])
            warn_of_rare(self.fit, column, [first, second], outputs)
            changes = [partial(column.set_to, outputs=output) for output in outputs]

        def answer(rows: Rows) -> list[dict[str, Any]]:
            some = rows.sample(self.most_rows).inputs
            warn_of_strange(self.fit, column, np.concatenate([each(some) for each in changes]))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ExtrapolationWarning)  # it has been said
                before, after = (self.average(rows, each, 2) for each in changes)
            if ratio and min(before.min(), after.min()) <= 0:
                raise ValueError(
                    "The average prediction may be zero or below, so a ratio means nothing. Leave "
                    "ratio out, or use family='gamma'."
                )
            described = self._described(after / before if ratio else after - before)
            return [
                row | {"probability": p}
                for row, p in zip(described, (after > before).mean(axis=0), strict=True)
            ]

        return self.table(answer, by)

    def importance(self) -> pd.DataFrame:
        """Return how far shuffling each column moves the prediction, most important first."""
        found = {}
        for column in self.fit.encoder.columns:
            if column.outputs:
                # Halved, so that a purely additive effect scores its own standard deviation.
                sizes = _along_the_mean(
                    self.shuffled(column.outputs) - self._as_they_are
                ) / np.sqrt(2)
                found[column.name] = self._ends(sizes)
        table = pd.DataFrame(
            list(found.values()),
            pd.Index(list(found), name="column"),
            ["mean", "lower", "upper"],
            float,
        )
        return table.clip(lower=0).sort_values("mean", ascending=False, kind="stable")

    def interaction(self, first: str, second: str) -> dict[str, float]:
        """Return, on importance's scale, how far one column's effect depends on the other."""
        a, b = (Input.named(self.fit.encoder, name).column.outputs for name in (first, second))
        both = self.shuffled(a, b) - self.shuffled(a) - self.shuffled((), b) + self._as_they_are
        return self._ends(_along_the_mean(both) / 2)

    def shuffled(self, *outputs: tuple[int, ...]) -> np.ndarray:
        """Return the draws with each set of encoded inputs shuffled in a way of its own."""
        inputs = self.sample.inputs
        changed = inputs.copy()
        for way, some in enumerate(map(list, outputs)):
            changed[:, some] = inputs[stream(0, way).permutation(len(changed))][:, some]
        return self.draws(self.sample.with_inputs(changed))

    @cached_property
    def _as_they_are(self) -> np.ndarray:
        return self.draws(self.sample)

    def _ends(self, draws: np.ndarray) -> dict[str, float]:
        lower, upper = np.quantile(draws, [(1 - self.level) / 2, (1 + self.level) / 2]).tolist()
        return {"mean": float((draws / len(draws)).sum()), "lower": lower, "upper": upper}

    def _described(self, draws: np.ndarray) -> list[dict[str, Any]]:
        labels = self.fit.job.labels
        if labels and draws.shape[1] > 1:
            return [
                {"class": name} | self._ends(each)
                for name, each in zip(labels.classes, draws.T, strict=True)
            ]
        return [self._ends(draws[:, 0])]

    def table(self, answer: Callable[[Rows], list[dict[str, Any]]], by: Any) -> pd.DataFrame:
        """Return the answer for all the rows, or for each part of them."""
        whole = self.population
        if by is None:
            return pd.DataFrame(answer(whole))
        column = Input.named(self.fit.encoder, by)
        places = column.parts(whole.inputs, np.asarray(whole.weights))
        parts = {key: whole.take(rows) for key, rows in places.items()}
        if column.column.kind == "category":
            known = [key for key in parts if not pd.isna(key)]
            firsts = [parts[key].inputs[0, list(column.column.outputs)] for key in known]
            warn_of_rare(self.fit, column, known, np.array(firsts))
        found = [(key, row) for key, rows in parts.items() for row in answer(rows)]
        table = pd.DataFrame([row for _, row in found])
        name = column.column.name + " (by)" * (column.column.name in table)
        table.insert(0, name, [key for key, _ in found])
        return table


def _weighted_sum(
    rows: Rows, changed: Change, values_at: Callable[[Rows], np.ndarray]
) -> np.ndarray:
    """Average values (draw, row, class) over the changed rows, in bounded memory."""
    shares = np.asarray(rows.weights) / np.sum(np.asarray(rows.weights))
    sums = []
    for block in rows.blocks(_BLOCK_ROWS):
        changed_rows = rows.take(block).with_inputs(changed(rows.inputs[block]))
        sums.append(shares[block] @ values_at(changed_rows))
    return np.sum(sums, axis=0)


def _along_the_mean(changes: np.ndarray) -> np.ndarray:
    """Return each draw's root mean square change, in the direction of the mean change alone.

    The size of a draw's whole change would count mere doubt about a column as its importance.
    """
    unit = np.abs(changes).max() or 1.0
    flat = changes.reshape(len(changes), -1) / unit
    mean = flat.mean(axis=0)
    return unit * (flat @ mean) / max(np.linalg.norm(mean) * np.sqrt(len(mean)), 1e-300)
