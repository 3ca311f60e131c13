"""Effects, contrasts and importance of any posterior, in the units of y."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import Posterior
from pystan_mix.effects.cautions import warn_of_rare, warn_of_strange
from pystan_mix.effects.columns import Input
from pystan_mix.settings import check_flag, check_fraction, stream

_BLOCK_ROWS = 500


@dataclass(frozen=True, eq=False)
class Question:
    """Averages run over `given`, or else the training rows, within each of some draws."""

    fit: Posterior
    given: np.ndarray | None = None  # encoded rows
    level: float = 0.9
    # These bound the time of an answer. Past them rows are sampled, and draws thinned.
    most_rows: int = 2000
    most_draws: int = 1000

    def __post_init__(self) -> None:
        check_fraction("level", self.level)
        if self.given is not None and not len(self.given):
            raise ValueError("X has no rows to average over. Give some, or leave X out.")

    @cached_property
    def inputs(self) -> np.ndarray:
        rows = (
            self.fit.observations
            if self.given is None
            else Observations(self.given, np.zeros(len(self.given)))
        )
        return rows.sample(self.most_rows).inputs

    def draws(self, inputs: np.ndarray) -> np.ndarray:
        """Return the mean of y, (draw, row, class), with one class unless there are over two."""
        return np.atleast_3d(
            np.concatenate(self.fit.mean_draws(inputs, self.fit.every(self.most_draws)))
        )

    def average(self, inputs: np.ndarray) -> np.ndarray:
        """Return that averaged over the rows, (draw, class)."""
        blocks = np.array_split(inputs, -(-len(inputs) // _BLOCK_ROWS))
        return np.sum([(self.draws(block) / len(inputs)).sum(axis=1) for block in blocks], axis=0)

    def effect(self, name: Any, values: Any = None, by: Any = None) -> pd.DataFrame:
        """Return the average prediction with a column set to each value."""
        column = Input.named(self.fit.encoder, name)
        if values is None:
            seen = pd.Series(column.values(self.fit.observations.inputs)).dropna().unique()
            few = column.column.kind != "category" and len(seen) <= 12
            values = np.sort(seen) if few else self.fit.encoder.sweep(column.column.name)[0]
        if not len(values := [values] if np.ndim(values) == 0 else list(values)):
            raise ValueError("values is empty. Give some, or leave it out.")
        outputs = column.encoded(values)
        warn_of_rare(self.fit, column, values, outputs)
        fewer = replace(
            self, most_rows=max(self.most_rows // 10, 2 * self.most_rows // max(len(values), 2))
        )

        def answer(inputs: np.ndarray) -> list[dict[str, Any]]:
            each = (fewer.average(column.set_to(inputs, row)) for row in outputs)
            return [
                {"value": value} | row
                for value, draws in zip(values, each, strict=True)
                for row in self._described(draws)
            ]

        return fewer.table(answer, by)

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
        if step is None:
            outputs = column.encoded([first, second])
            warn_of_rare(self.fit, column, [first, second], outputs)

        def answer(inputs: np.ndarray) -> list[dict[str, Any]]:
            both = (
                [inputs, column.stepped(inputs, step)]
                if step is not None
                else [column.set_to(inputs, row) for row in outputs]
            )
            warn_of_strange(self.fit, column, np.concatenate(both))
            before, after = map(self.average, both)
            if ratio and min(before.min(), after.min()) <= 0:
                raise ValueError(
                    "The average prediction may be zero or below, so a ratio means nothing. Leave "
                    "ratio out, or use family='lognormal'."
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
        changed = self.inputs.copy()
        for way, some in enumerate(map(list, outputs)):
            changed[:, some] = self.inputs[stream(0, way).permutation(len(changed))][:, some]
        return self.draws(changed)

    @cached_property
    def _as_they_are(self) -> np.ndarray:
        return self.draws(self.inputs)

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

    def table(self, answer: Callable[[np.ndarray], list[dict[str, Any]]], by: Any) -> pd.DataFrame:
        """Return the answer for all the rows, or for each part of them."""
        if by is None:
            return pd.DataFrame(answer(self.inputs))
        column = Input.named(self.fit.encoder, by)
        whole = self.fit.observations.inputs if self.given is None else self.given
        parts = {
            key: replace(self, given=whole[rows]).inputs
            for key, rows in column.parts(whole).items()
        }
        if column.column.kind == "category":
            known = [key for key in parts if not pd.isna(key)]
            firsts = [parts[key][0, list(column.column.outputs)] for key in known]
            warn_of_rare(self.fit, column, known, np.array(firsts))
        found = [(key, row) for key, inputs in parts.items() for row in answer(inputs)]
        table = pd.DataFrame([row for _, row in found])
        name = column.column.name + " (by)" * (column.column.name in table)
        table.insert(0, name, [key for key, _ in found])
        return table


def _along_the_mean(changes: np.ndarray) -> np.ndarray:
    """Return each draw's root mean square change, in the direction of the mean change alone.

    The size of a draw's whole change would count mere doubt about a column as its importance.
    """
    unit = np.abs(changes).max() or 1.0
    flat = changes.reshape(len(changes), -1) / unit
    mean = flat.mean(axis=0)
    return unit * (flat @ mean) / max(np.linalg.norm(mean) * np.sqrt(len(mean)), 1e-300)
