"""Text that measures something is never dropped as an ID, and codes are never measured."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pystan_mix.tables import Encoder, split_target

pytestmark = pytest.mark.filterwarnings("error")

STEPS = np.random.default_rng(0).permutation(24)


def fitted(values, name="x"):
    frame = pd.DataFrame({name: values})
    encoder = Encoder.fit(frame, "box")
    return encoder, encoder.transform(frame)


def clock(seconds, pattern):
    return (pd.Timestamp(0) + pd.Timedelta(seconds=seconds)).strftime(pattern)


SPELLINGS = {
    "unit": lambda k: f"{k / 2}kg",
    "unit in any case": lambda k: f"{k} {'Lbs' if k % 2 else 'lb'}",
    "unit of several words": lambda k: f"{100 * k:,} sq ft",
    "unit with digits": lambda k: f"{k / 4} l/100km".replace(".", ","),
    "unit left off": lambda k: f"{k}{' m²' * (k % 5 > 0)}",
    "degrees": lambda k: f"{k - 9}°C",
    "currency code": lambda k: f"USD {137 * k}",
    "currency with letters": lambda k: f"R$ {500 * k:,.2f}".translate({44: 46, 46: 44}),
    "abbreviation": lambda k: f"Rs.{k / 4 + 1}",
    "currency after": lambda k: f"{k},50 zł",
    "price for each": lambda k: f"${k}/h",
    "accounting": lambda k: f"$ ({5 - k}.00)" if k < 5 else f"$ {k - 5 or '-'}",
    "clock": lambda k: clock(3000 * k, "%H:%M"),
    "clock of twelve hours": lambda k: clock(3000 * k, "%I:%M %p"),
    "clock with dots": lambda k: clock(3601 * k, "%H.%M.%S"),
    "clock with an h": lambda k: clock(3000 * k, "%Hh%M"),
    "hours past a day": lambda k: f"{5 * k}:00:00",
    "race": lambda k: clock(3000 + 61 * k, "%M:%S" if k < 10 else "1:%M:%S"),
    "lap": lambda k: f"{(50 + k) // 60}:{(50 + k) % 60:02}.25",
    "pandas": lambda k: str(pd.Timedelta(hours=7 * k - 30)),
    "words": lambda k: f"{k * 20 // 60}h {k * 20 % 60}min",
    "ISO 8601": lambda k: pd.Timedelta(minutes=100 * k).isoformat(),
    "week": lambda k: f"2024-W{k + 1:02}",
    "day and month": lambda k: f"{k + 1}-Mar",
    "month and day": lambda k: (pd.Timestamp("2024-01-20") + pd.Timedelta(days=k)).strftime(
        "%b-%d"
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_evenly_spaced_measurements_are_evenly_spaced_however_spelt(name, read):
    text = pd.DataFrame({"x": [SPELLINGS[name](int(k)) for k in STEPS], "y": STEPS % 5})
    for frame in (text, read(text.to_csv(index=False))):
        assert_allclose(fitted(frame["x"])[1][:, 0], STEPS / 11.5 - 1, atol=1e-9)


@pytest.mark.parametrize("pattern", ["%b-%y", "%b %y", "%b '%y", "%y-%b", "%Y/%m", "%YM%m", "%b%Y"])
@pytest.mark.parametrize("start", ["2020-01", "1999-01", "1949-03"])
def test_months_are_in_order_even_across_a_century(pattern, start):
    months = pd.date_range(start, periods=24, freq="MS").strftime(pattern)[STEPS]
    assert_allclose(fitted(months)[1][:, 0], STEPS / 11.5 - 1, atol=0.01)


def test_a_month_with_a_day_or_a_year_is_refused_if_nothing_tells_which():
    with pytest.raises(ValueError, match=r"'Jan-01' in row 1.*--date-format"):
        fitted(pd.date_range("2023-01-01", periods=365).strftime("%b-%d"))


@pytest.mark.parametrize(
    ("years", "first"), [((24, 26), 2024), ((55, 99), 1955), ((35, 60, 85, 5), 1935), ((49,), 2049)]
)
def test_two_digit_years_do_not_depend_on_today_and_stay_together(read, years, first):
    frame = read("day,y\n" + "".join(f"31/01/{year:02},1\n" for year in years))
    assert frame["day"].min().year == first
    assert frame["day"].is_monotonic_increasing


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([f"P{k}" for k in STEPS], "dropped"),
        ([f"ID-{37 * k}" for k in STEPS], "dropped"),
        ([f"Plot {k}" for k in STEPS], "dropped"),
        ([f"{k}{'ABC'[k % 3]}" for k in STEPS], "dropped"),
        ([f"{k} {'Elm Street' if k % 2 else 'Oak Road'}" for k in STEPS], "dropped"),
        ([f"Site {100 * (k % 8)}" for k in STEPS], "category"),
        ([f"v1.{k % 8}" for k in STEPS], "category"),
        ([f"{5 * (k % 3)}mg" for k in STEPS], "category"),
        ([f"{k % 8}-{k % 8 + 9}" for k in STEPS], "category"),
    ],
)
def test_codes_and_levels_that_hold_a_number_stay_what_they_are(values, kind):
    assert fitted(values)[0].columns[0].kind == kind


@pytest.mark.parametrize("spell", [lambda k: f"{k} {'kg'[k % 2 :]}", lambda k: f"{'$€'[k % 2]}{k}"])
def test_mixed_units_are_refused_as_inputs_and_as_the_target(spell, read):
    frame = read("x,y\n" + "".join(f"{spell(k)},{k % 5}\n" for k in STEPS))
    with pytest.raises(ValueError, match=r"'x' has.*Convert.*one"):
        Encoder.fit(frame, "box")
    with pytest.raises(ValueError, match="'x' has"):
        split_target(frame, "x")


SHARES = np.random.default_rng(0).dirichlet(np.ones(300), 24)


@pytest.mark.parametrize(
    ("values", "varies"),
    [
        (SHARES.cumsum(axis=1)[:, -1], False),
        (1e6 * SHARES.cumsum(axis=1)[:, -1], False),
        (SHARES.cumsum(axis=1)[:, -1] - 1, False),
        (
            SHARES[:, :30].astype("float32").cumsum(axis=1)[:, -1]
            / SHARES[:, :30].sum(axis=1).astype("float32"),
            False,
        ),
        (1e15 + STEPS, True),
        (1e7 + STEPS / 2, True),
        (1e-15 * SHARES[:, 0], True),
        (1 + 1e-9 * STEPS, True),
    ],
)
def test_a_column_is_constant_if_only_rounding_moves_it(values, varies):
    assert np.ptp(values) > 0
    assert fitted(values)[0].width == varies


@pytest.mark.parametrize("extra", [[], [0.0], [1e-17], [np.nan]])
@pytest.mark.parametrize("sign", [1, -1])
def test_many_decades_are_evenly_spaced_on_a_log_scale(extra, sign):
    encoder, z = fitted(sign * np.r_[np.logspace(-3, 3, 25), extra])
    assert "on a log scale" in encoder.columns[0].note
    assert_allclose(np.diff(z[3:25, 0]), z[24, 0] - z[23, 0], rtol=0.01)
    assert np.ptp(z[:25, 0]) > 1.4
    values, outputs = Encoder.from_json(encoder.to_json()).sweep("x", 5)
    assert_allclose(outputs[:, 0], np.linspace(-1, 1, 5), atol=1e-9)
    assert np.abs(values).max() == pytest.approx(1000)
    new = pd.DataFrame({"x": [-1e300, -5, 0, 1e-9, 1e300]})
    assert (np.diff(encoder.transform(new, warn=False)[:, 0]) > 0).all()


@pytest.mark.parametrize("draw", ["uniform", "normal", "exponential", "lognormal"])
def test_ordinary_skew_stays_on_a_straight_scale(draw):
    for seed in range(20):
        values = getattr(np.random.default_rng(seed), draw)(size=30)
        assert not fitted(values)[0].columns[0].logarithmic
