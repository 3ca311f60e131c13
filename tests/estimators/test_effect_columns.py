"""A column on its way out of the encoded rows and back: its levels, and steps along it."""

import tracemalloc
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from pystan_mix.core.rows import Rows
from pystan_mix.effects.columns import Input
from pystan_mix.tables import Encoder

pytestmark = pytest.mark.filterwarnings("ignore::pystan_mix.ExtrapolationWarning")
TABLE = pd.DataFrame(
    {
        "day": pd.date_range("2023-03-01", periods=20, freq="7D"),
        "wait": pd.to_timedelta(np.arange(20) ** 2, "min"),
        "dose": np.sin(np.arange(20)),
    }
)


def encoded(table, name):
    encoder = Encoder.fit(table, "box")
    return Input.named(encoder, name), Rows.of(encoder.transform(table))


def moved_by(name, step):
    column, rows = encoded(TABLE, name)
    return column.values(column.stepped(rows, step)) - column.values(rows)


@pytest.mark.parametrize(
    "step",
    [
        *(3, 3.0, np.int8(3), np.int64(3), np.float32(3), np.array(3), Decimal(3), "3", "3 days"),
        *(timedelta(days=3), pd.Timedelta(hours=72), np.timedelta64(3, "D")),
        np.timedelta64(3 * 86_400 * 10**9, "ns"),
    ],
    ids=repr,
)
def test_a_step_of_a_date_is_in_days_whatever_its_type(step):
    assert moved_by("day", step) / np.timedelta64(1, "D") == pytest.approx(3)


def test_a_step_may_be_a_fraction_or_go_back():
    assert moved_by("day", np.float64(-0.5)) / np.timedelta64(1, "h") == pytest.approx(-12)


@pytest.mark.parametrize("step", [90, timedelta(seconds=90), np.timedelta64(90, "s")], ids=repr)
def test_a_step_of_a_duration_is_in_seconds(step):
    assert moved_by("wait", step) == pytest.approx(90)


@pytest.mark.parametrize(
    ("name", "step"),
    [
        *(
            ("day", step)
            for step in (np.nan, np.inf, 1e30, "soon", pd.NaT, pd.DateOffset(months=1))
        ),
        *(("dose", step) for step in (np.nan, timedelta(days=1), "much")),
    ],
)
def test_a_step_that_means_nothing_is_refused(name, step):
    with pytest.raises(ValueError, match=f"cannot be added to column '{name}'. Give"):
        moved_by(name, step)


@pytest.mark.parametrize("levels", [["a", None], ["a", "b"], ["a", "b", None], [*"abc", None]])
def test_levels_and_gaps_come_back(levels):
    column, rows = encoded(pd.DataFrame({"kind": pd.Categorical(levels * 10)}), "kind")
    assert list(column.values(rows)) == levels * 10


def test_many_levels_come_back_in_memory_proportional_to_the_table():
    shops = [f"shop {row % 300}" for row in range(3000)]
    column, rows = encoded(pd.DataFrame({"shop": pd.Categorical(shops)}), "shop")
    tracemalloc.start()
    try:
        found = column.values(rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert list(found) == shops
    assert peak < 6 * rows.inputs.nbytes  # a few copies; a comparison with each level takes 38
