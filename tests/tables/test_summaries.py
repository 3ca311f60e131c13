import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pystan_mix.tables import TableOptions, read_blocks, reading, without_summaries

RNG = np.random.default_rng(0)
SHOPS = pd.DataFrame(
    {
        "shop": [f"s{k}" for k in range(24)],
        "x": RNG.uniform(1, 10, 24).round(2),
        "y": RNG.integers(10, 500, 24),
    }
)


def summary(label, rows=SHOPS, statistic="sum", **changes):
    values = rows[["x", "y"]].agg(statistic).round(2).to_dict()
    return pd.DataFrame([{"shop": label, **values, **changes}])


def grouped(size, label, statistic="sum", above=False):
    groups = [SHOPS[k : k + size] for k in range(0, 24, size)]
    pairs = [
        [rows, summary(label.format("abcdefghijkl"[k]), rows, statistic)]
        for k, rows in enumerate(groups)
    ]
    return [part for pair in pairs for part in pair[:: -1 if above else 1]]


WITH_SUMMARIES = {
    **{label: [SHOPS, summary(label)] for label in ("All", "Итого", "合計", "")},
    "above": [summary("World"), SHOPS],
    "above an average": [SHOPS, summary("Total"), summary("Average", statistic="mean")],
    "average": [SHOPS, summary("Moyenne", statistic="mean")],
    "described": [
        SHOPS,
        *(summary(s, statistic=s) for s in ("mean", "std", "min", "median", "max")),
    ],
    "rounded": [SHOPS, summary("Razem", x=round(SHOPS["x"].sum()))],
    "a ratio beside": [SHOPS, summary("Yhteensä", x=5.0)],
    "a gap beside": [SHOPS, summary("Toplam", x=np.nan)],
    "a word among numbers": [SHOPS, summary("", x="Σύνολο")],
    "filtered since": [SHOPS, summary("Total", x=999, y=99999)],
    "one subtotal": [SHOPS[:12], summary("Subtotal", SHOPS[:12]), SHOPS[12:]],
    "subtotals": grouped(8, "Zwischensumme"),
    "named subtotals and a total": [*grouped(6, "{} Ergebnis"), summary("Gesamtergebnis")],
    "subtotals above": [summary("World"), *grouped(6, "Region {}", above=True)],
    "averages of groups": grouped(6, "{} mean", "mean"),
    "pairs": grouped(2, "Both"),
    "three levels": [
        *grouped(4, "Sub")[:6],
        summary("North", SHOPS[:12]),
        *grouped(4, "Sub")[6:],
        summary("South", SHOPS[12:]),
        summary("All"),
    ],
}


@pytest.mark.parametrize("name", WITH_SUMMARIES)
def test_summaries_are_skipped_with_a_warning(read, name):
    with pytest.warns(UserWarning, match="Skipped a total or other summary"):
        frame = read(pd.concat(WITH_SUMMARIES[name]).to_csv(index=False))
    assert frame.to_dict("list") == SHOPS.to_dict("list")


def test_summaries_are_found_across_the_blocks_of_a_long_file(save, monkeypatch):
    monkeypatch.setattr(reading, "SETTLING_ROWS", 100)
    rows = pd.DataFrame(
        {"shop": "s", "x": RNG.uniform(1, 10, 600).round(2), "y": RNG.integers(10, 500, 600)}
    )
    groups = [rows[k : k + 150] for k in range(0, 600, 150)]
    parts = [part for group in groups for part in (group, summary("Sub", group))]
    path = save(pd.concat([*parts, summary("All", rows)]).to_csv(index=False))
    with pytest.warns(UserWarning, match="rows 151, 302, 453, 604, 605"):
        frame = pd.concat(read_blocks(path, TableOptions(), 100))
    assert frame.to_dict("list") == rows.to_dict("list")


STEP = np.arange(1, 13)
ORDINARY = {
    "a shop called Total": pd.concat([SHOPS, summary("Total", x=4.5, y=77)]),
    "an outlier": pd.concat([SHOPS, summary("s24", x=9999.5, y=77777)]),
    "a line": pd.DataFrame({"x": STEP / 4, "z": STEP * 1.37, "y": STEP * 12.5}),
    "doubling": pd.DataFrame({"x": 2.0**STEP, "y": 3.0 * 2**STEP}),
    "running sums": SHOPS.assign(x=SHOPS["x"].cumsum(), y=SHOPS["y"].cumsum()),
    "copies": SHOPS.loc[SHOPS.index.repeat(2)].assign(shop=["first", "second"] * 24),
    "a centre point": pd.DataFrame(
        {
            "a": [150, 170, 150, 170, 160],
            "b": [1.5, 1.5, 2.5, 2.5, 2],
            "y": [3.1, 4.7, 5.2, 7.9, 6.4],
        }
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ORDINARY)
def test_rows_that_only_resemble_summaries_are_kept(read, name):
    assert len(read(ORDINARY[name].to_csv(index=False))) == len(ORDINARY[name])


RUNS = {
    "bursts": np.add.outer([0, 30, 9e6, 9e6 + 30, 18e6], np.arange(4)).ravel(),
    "seconds since 1970": 1.7e9 + np.cumsum([1, 2, 5, 86400, 1, 1, 2] * 4),
    "a counter that jumps": np.cumsum([1, 0, 2, 812_345, 1, 2, 1, 1, 77_000, 2, 1, 1]),
    "a gauge that drifts": np.add.outer([4821.5, 77.25, 912.0], [0.02, 0.05, 0.06, 0.04]).ravel(),
    "dates as numbers": 20240100 + np.array([2, 4, 9, 10, 13, 17, 18, 22, 25, 27, 28, 31]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", RUNS)
@pytest.mark.parametrize("columns", [["start"], ["start", "end"], ["start", "probe"]])
def test_a_reading_that_is_close_to_the_next_is_not_their_sum(read, name, columns):
    start = RUNS[name]
    probe = np.resize(["a", "b", "c"], len(start))
    table = pd.DataFrame({"start": start, "end": start + 1, "probe": probe})[columns]
    table["y"] = np.random.default_rng(1).normal(10, 3, len(start)).round(2)
    assert len(read(table.to_csv(index=False))) == len(start)


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(3, 300), st.integers(1, 8), st.sampled_from([1, 5, 40]))
def test_random_whole_numbers_hold_no_summary(seed, rows, columns, largest):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(-largest * (seed % 2), largest + 1, (rows, columns + 1)))
    X = frame.iloc[:, 1:].assign(label=rng.choice(["a", "b", "c"], rows))
    assert len(without_summaries(X, frame[0])[0]) == rows
