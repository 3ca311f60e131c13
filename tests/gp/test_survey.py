"""The sample of a long table is encoded as the whole table would be."""

import numpy as np
import pandas as pd
import pytest

from pystan_mix import TruncatedGPRegressor
from pystan_mix.core.rows import Rows
from pystan_mix.gp import blocks
from pystan_mix.tables import Encoder, TableOptions, read_blocks, reading

ROWS = 3000


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(blocks, "PARTITION_ROWS", 500)
    monkeypatch.setattr(blocks, "SAMPLE_ROWS", 50)
    monkeypatch.setattr(reading, "SETTLING_ROWS", 500)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "town": rng.choice(["Oslo", "Lima"], ROWS),
            "kind": rng.choice(["a", "b"], ROWS),
            "shop_id": rng.integers(1, 4, ROWS),
            "plan": "the plan that most have",
            "flag": 0.0,
            "x": rng.normal(size=ROWS),
        }
    )
    table.loc[[1234, 1235, 2999], "town"] = ["Pune", "Pune", "Rome"]
    table.loc[1700, "kind"] = "c"
    table.loc[777, "shop_id"] = 99
    table.loc[[900, 2100], "plan"] = "a plan that few have"
    table.loc[2500, "flag"] = 1
    table.loc[1800, "x"] = np.nan
    return table.astype({"kind": "category"})


def outputs(table):
    return Encoder.fit(table, "standard").output_names


@pytest.mark.parametrize("source", ["frame", "array", "file"])
def test_rare_levels_gaps_and_flags_reach_the_sample(table, tmp_path, source):
    y = np.arange(float(ROWS))
    if source == "file":
        table.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
        read = read_blocks(tmp_path / "t.csv", TableOptions(categorical=("kind",)), 500)
        partitions = ((block.drop(columns="y"), block["y"].to_numpy()) for block in read)
    else:
        table = table[["flag", "x"]].to_numpy() if source == "array" else table
        partitions = blocks.split_rows(Rows(table, y))()
    sample = blocks.take_survey(partitions).sample
    assert outputs(sample.inputs) == outputs(table)
    assert len(sample) <= 50 + 9
    assert (np.diff(sample.y) > 0).all()


def test_a_level_whose_rows_have_no_target_is_not_one(table):
    y = np.where(table["town"] == "Rome", np.nan, 1.0)
    sample = blocks.take_survey(blocks.split_rows(Rows(table, y))()).sample
    assert set(sample.inputs["town"]) == {"Oslo", "Lima", "Pune"}


@pytest.mark.filterwarnings("error::pystan_mix.tables.ExtrapolationWarning")
def test_a_fit_knows_the_levels_that_its_sample_missed(table):
    y = np.random.default_rng(1).normal(size=ROWS)
    model = TruncatedGPRegressor(method="exact", random_state=0, progress=False, n_jobs=1)
    assert len(set(model.fit(table[["town"]], y).predict(table[["town"]]).round(9))) == 4
