"""`pystan-mix effects`: an importance, an effect or a contrast, under a line that says which."""

from dataclasses import replace
from pathlib import Path

from pystan_mix.commands.predict import open_model
from pystan_mix.commands.printing import print_answer
from pystan_mix.effects.columns import Input
from pystan_mix.effects.comparison import Comparison
from pystan_mix.effects.estimands import Mean, estimand_of, name_of_effects

_SCALES = {False: "Difference in", True: "Ratio of", "odds": "Odds ratio of"}


def run_effects(
    model: Path,
    column: str | None,
    asked: Comparison,
    *,
    by: str | None,
    compare: bool,
    level: float,
    of: dict[str, float | None],
) -> None:
    """Print every column's importance, one column's effect, or a contrast between two values.

    `of` has the arguments that say what the last two are of, if not of the mean.
    """
    estimator = open_model(model, warns=False)  # The answer itself warns of the verdict.
    fit = estimator.posterior_
    of = {name: value for name, value in of.items() if value is not None}
    is_contrast = asked != Comparison() or compare
    if column is None and (is_contrast or by or of):
        raise ValueError("Every option but --level is about a column. Name it after MODEL.")
    estimand = estimand_of(fit, **of)
    target = name_of_effects(fit, estimand)
    average = f"average {target}" if isinstance(estimand, Mean) else target

    if column is None:
        table = estimator.importance(level=level).reset_index()
        heading = f"Importance: how far shuffling each column moves {target}"
    elif is_contrast:
        found = Input.named(fit.encoder, column)
        heading = f"{_SCALES[asked.ratio]} {average}, as {_change_in_words(found.name, asked)}"
        if found.column.kind == "number":
            asked = replace(asked, first=_as_number(asked.first), second=_as_number(asked.second))
        table = estimator.contrast(column, **vars(asked), by=by, compare=compare, level=level, **of)
    else:
        table = estimator.effect(column, by=by, level=level, **of)
        heading = f"The {average.removeprefix('the ')}, if every row had this value of {column}"
    if by:
        heading += f", for each {by}"
    if compare:
        heading += " over that for the first" if asked.ratio else " less that for the first"
    heading += f", with {100 * level:g}% intervals."
    if "probability" in table:
        heading += f" The probability is that of a value above {int(bool(asked.ratio))}."
    print_answer(heading, table)


def _change_in_words(name: str, asked: Comparison) -> str:
    if asked.step is not None:
        return f"{name} changes by {asked.step:+g}"
    return f"{name} goes from {asked.first} to {asked.second}"


def _as_number(text: str | None) -> float | str | None:
    """Return a plain number as a float, and leave anything else for the column to read.

    A plain number has a decimal point here, whatever the training file had.
    """
    if text is None:
        return None
    try:
        return float(text)
    except ValueError:
        return text
