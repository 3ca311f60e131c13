"""What a report says of the inputs: their ranking, their curves, and the strongest interaction."""

import warnings
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from pystan_mix.core.posterior import Posterior
from pystan_mix.effects.answers import Question
from pystan_mix.effects.columns import Input
from pystan_mix.tables import Column

# These bound the report's time and size, whatever the number of rows and draws.
_ROWS, _DRAWS, _MOST_CURVES, _MOST_PAIRED = 200, 200, 11, 4
_IMPORTANT = 0.2  # of the largest importance


@dataclass(frozen=True)
class Effect:
    """The average prediction as one column is set to each of `values`, with a 90% band."""

    column: Column
    values: np.ndarray
    mean: np.ndarray  # (value, class), with one column unless there are over two classes
    band: np.ndarray  # (2, value, class)
    seen: np.ndarray  # the column's values in some training rows


@dataclass(frozen=True)
class Overview:
    importance: pd.DataFrame
    effects: list[Effect]
    interaction: tuple[str, str, dict[str, float]] | None  # None unless one is clearly there


def quick_question(fit: Posterior) -> Question:
    return Question(fit, most_rows=_ROWS, most_draws=_DRAWS)


def overview(fit: Posterior) -> Overview:
    question, effects = quick_question(fit), []
    ranking = question.importance()
    names = list(ranking.index[ranking["mean"] >= _IMPORTANT * ranking["mean"].max()])
    for name in names[:_MOST_CURVES]:
        column = Input.named(fit.encoder, name)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the band shows where rows are few
            table = Question(fit, most_rows=2 * _ROWS, most_draws=_DRAWS).effect(name)
        classes = table["class"].nunique() if "class" in table else 1
        mean, *band = table[["mean", "lower", "upper"]].to_numpy().T.reshape(3, -1, classes)
        values, seen = table["value"].to_numpy()[::classes], column.values(question.inputs)
        effects.append(Effect(column.column, values, mean, np.array(band), seen))
    pairs = [
        (*pair, question.interaction(*pair))
        for pair in combinations(ranking.index[:_MOST_PAIRED], 2)
    ]
    clear = [each for each in pairs if each[2]["lower"] > 0.02 * ranking["mean"].max()]
    return Overview(ranking, effects, max(clear, key=lambda each: each[2]["mean"], default=None))
