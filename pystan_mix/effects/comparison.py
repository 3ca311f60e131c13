"""What a contrast sets side by side, and on which scale."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pystan_mix.core.posterior import Posterior
from pystan_mix.core.rows import Rows
from pystan_mix.effects.cautions import poor_overlap, warn_of_rare
from pystan_mix.effects.columns import Input
from pystan_mix.effects.estimands import Estimand, Mean
from pystan_mix.settings import check_flag
from pystan_mix.tables import ExtrapolationWarning
from pystan_mix.words import warn

Change = Callable[[Rows], Rows]  # from encoded rows to the same rows, changed
# A step of up to this share of a column's range takes only the rows at its edge a little past it.
_SMALL_STEP = 0.1


@dataclass(frozen=True)
class Comparison:
    """Two values of a column, or else a step from each row's own."""

    first: Any = None
    second: Any = None
    step: Any = None
    ratio: bool | str = False  # or "odds"

    def check(self, fit: Posterior, estimand: Estimand) -> None:
        check_flag("ratio", self.ratio, "odds")
        is_chance = isinstance(estimand, Mean) and estimand.ceiling(fit) == 1
        if self.ratio == "odds" and not is_chance:
            raise ValueError(
                "Odds are of a probability or a proportion, and this answer is neither. Use "
                "ratio=True (--ratio), or ask about the chance of a value with `above`."
            )

    def changes(self, fit: Posterior, column: Input) -> list[Change]:
        """Return the two changes to the rows, with a warning if they rest on little."""
        values = [self.first, self.second]
        n_given = sum(value is not None for value in values)
        if self.step is not None and not n_given:
            return [_unchanged, partial(_stepped, column, self.step, self._is_small(fit, column))]
        if self.step is not None or n_given < 2:
            raise ValueError(
                "A contrast takes two values of the column, or else a step. Give one or the other."
            )
        outputs = column.encoded(values)
        warn_of_rare(fit, column, values, outputs)
        for sentence in poor_overlap(fit, column, outputs):
            warn(sentence, ExtrapolationWarning, stacklevel=4)
        return [partial(column.set_to, encoded=output) for output in outputs]

    def of_averages(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Return the difference or the ratio of each draw."""
        if not self.ratio:
            return after - before
        if min(before.min(), after.min()) <= 0:
            raise ValueError(
                "The average prediction may be zero or below, so a ratio means nothing. Leave "
                "ratio out, or use family='gamma'."
            )
        if self.ratio != "odds":
            return after / before
        against_before, against_after = np.maximum([1 - before, 1 - after], np.finfo(float).epsneg)
        return after / against_after / (before / against_before)

    def _is_small(self, fit: Posterior, column: Input) -> bool:
        if column.is_category:
            return False
        seen = pd.Series(column.values(fit.observations.sample(2000)))
        return bool(abs(column.as_change(self.step)) <= _SMALL_STEP * (seen.max() - seen.min()))


def _unchanged(rows: Rows) -> Rows:
    return rows


def _stepped(column: Input, step: Any, is_small: bool, rows: Rows) -> Rows:
    with warnings.catch_warnings():
        if is_small:
            warnings.simplefilter("ignore", ExtrapolationWarning)
        return column.stepped(rows, step)
