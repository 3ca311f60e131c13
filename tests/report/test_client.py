"""What a client sees, on tables with long names and large numbers."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from pystan_mix import TruncatedGPClassifier, TruncatedGPRegressor
from pystan_mix.effects.overview import overview
from pystan_mix.report import canvas
from pystan_mix.report.ticks import tidy
from tests.report.test_page import Page
from tests.support import LIMIT

EXACT = {"method": "exact", "random_state": 0, "progress": False}
AREA = "Above-ground living area in square feet, as surveyed"
LAND = "Assessed value of the land parcel in US dollars"
PLACE = "Neighbourhood as the planning department defines it"
EAST, WEST = (f"Northridge Heights and the harbour, {side}" for side in ("East", "West"))

RNG = np.random.default_rng(0)
A, B, NOISE = *RNG.uniform(-1, 1, (2, 200)), RNG.normal(size=200)
X = pd.DataFrame(
    {AREA: 2500 + 1500 * A, LAND: 10 ** (5 + 3 * B), PLACE: RNG.choice([EAST, WEST], 200)}
)
F = A * np.where(X[PLACE] == EAST, 2, 0.5) + B + (X[PLACE] == EAST).to_numpy()
PRICE = pd.Series(6e5 + 1e5 * F + 3e4 * NOISE, name="Final sale price including fees in US dollars")
OUTCOME = pd.cut(F + NOISE / 2, 3, labels=[f"Referred to the committee, stage {k}" for k in "123"])


def page_of(model, folder):
    model.report(folder / "r.html")
    return Page(folder / "r.html")


def labels_in(figure):
    """Return the text of the ticks, the axes and the legend, as it is drawn."""
    found = [text for legend in figure.legends for text in (*legend.texts, legend.get_title())]
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        low, high = sorted(axis.get_view_interval())
        ticks = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
        found += [axis.label, axis.offsetText, *(text for at, text in ticks if low <= at <= high)]
    return [text for text in found if text.get_text()]


@pytest.mark.parametrize(
    ("kind", "y"), [(TruncatedGPRegressor, PRICE), (TruncatedGPClassifier, pd.Series(OUTCOME))]
)
def test_no_label_is_cut_off_overlaps_or_needs_a_power_of_ten(kind, y, tmp_path, monkeypatch):
    said, embed = [], canvas.embed

    def inspected(figure, caption):
        figure.draw_without_rendering()
        boxes = [(text.get_text(), text.get_window_extent()) for text in labels_in(figure)]
        assert not [(a, b) for (a, one), (b, two) in combinations(boxes, 2) if one.overlaps(two)]
        whole = figure.bbox.padded(1)
        assert not [text for text, box in boxes if whole.count_contains(box.corners()) < 4]
        said.extend(text for text, _ in boxes)
        return embed(figure, caption)

    monkeypatch.setattr(canvas, "embed", inspected)
    page_of(kind(**EXACT).fit(X, y), tmp_path)
    assert not [text for text in said if re.search(r"\de[+−-]?\d|\$", text)]
    assert {"East", "West", "1M"} <= {text.split()[-1].lstrip("…") for text in said}


@pytest.mark.parametrize(
    "pattern",
    ["{} {} with the service", "Trial arm of the {} group with the {} dose at night", "{}, {}"],
)
def test_names_that_are_cut_stay_distinct(pattern):
    names = [pattern.format(a, b) for a in ("Somewhat", "Very") for b in ("unhappy", "happy")]
    short = canvas.wrapped_apart(names, 14)
    assert len(set(short)) == 4
    assert all(name.count("\n") <= 1 for name in short)
    assert [name.replace("\n", " ") for name in canvas.down_the_side(names, 20)] == names


@pytest.mark.parametrize(
    ("ticks", "expected"),
    [
        ([0, 5e5, 1.5e6, 2e9], ["0", "500,000", "1.5M", "2B"]),
        ([1_000_001, 1_000_002], ["1,000,001", "1,000,002"]),
        ([2019, 2020.5], ["2019", "2020.5"]),
        ([-0.1, 1e-17, 0.1 + 0.2], ["−0.1", "0", "0.3"]),
        ([1e-9, 2e-9], ["1e−09", "2e−09"]),
    ],
)
def test_each_number_on_an_axis_stands_alone(ticks, expected):
    tidy(axes := Figure(layout="constrained").subplots())
    assert axes.yaxis.get_major_formatter().format_ticks(ticks) == expected


def test_the_strongest_interaction_is_drawn_with_its_true_slopes(tmp_path):
    model = TruncatedGPRegressor(**EXACT).fit(X, PRICE)
    found = overview(model.posterior_)
    both = found.interaction.effect
    assert (both.column.name, both.series) == (AREA, [EAST, WEST])
    slopes = np.polyfit((both.values - 2500) / 1500, both.mean, 1)[0]
    assert slopes == pytest.approx([2e5, 5e4], abs=LIMIT * 3e4 / (A.std() * np.sqrt(100)))
    assert f"The effect of {AREA} at some values of {PLACE}" in page_of(model, tmp_path).text

    at, dots = (area := found.effects[0]).points
    errors = model.posterior_.checked.observed - model.posterior_.checked.mean
    off = dots - np.interp(at, area.values, area.mean[:, 0])
    assert off.std() == pytest.approx(errors.std(), rel=0.02)


def test_the_calibration_card_is_not_green_beside_uneven_noise(tmp_path):
    model = TruncatedGPRegressor(**EXACT).fit(X, F + 0.3 * NOISE * np.exp(0.8 * A))
    assert model.posterior_.checked.calibration.calibrated
    assert [each.code for each in model.diagnose().findings] == ["uneven_noise"]
    text = page_of(model, tmp_path).text
    assert "Not in every range" in text
    assert "Yes, calibrated" not in text
