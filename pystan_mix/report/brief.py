"""The first screen: how well the fit predicts beside simpler ones, and what matters most."""

from dataclasses import replace

from pystan_mix.core.held_out import Checked
from pystan_mix.effects.overview import Overview
from pystan_mix.report.canvas import label
from pystan_mix.report.page import Block, Section, Table
from pystan_mix.verdict.yardstick import Yardstick
from pystan_mix.words import number

_MOST_NAMED = 5


def brief_section(
    predicted: str, checked: Checked, others: dict[str, Yardstick], found: Overview
) -> Section:
    """`predicted` names what the importances are sizes of."""
    blocks: list[Block] = []
    numbers = checked.probabilities is None
    if len(checked.rows):
        own = Yardstick(checked.log_density, checked.mean)
        rows = [
            (
                name,
                *[number(replace(checked, mean=each.mean).errors()[0])] * numbers,
                f"{each.log_density.mean():.3f}",
            )
            for name, each in [
                ("This fit", own),
                *((f"The {k}", v) for k, v in reversed(others.items())),
            ]
        ]
        header = (
            "On held-out rows",
            *["Typical error (RMSE)"] * numbers,
            "Log score (higher is better)",
        )
        blocks.append(Table(header, rows))
    if len(top := found.importance.head(_MOST_NAMED)):
        rows = [
            (label(name, 60), number(mean), f"{number(low)} to {number(high)}")
            for name, mean, low, high in top.itertuples()
        ]
        blocks.append(
            Table(
                (
                    "What matters most",
                    f"Spread that it causes in {label(predicted, 30)}",
                    "90% interval",
                ),
                rows,
            )
        )
    return Section("In brief", blocks)
