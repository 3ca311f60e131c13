"""An ID that repeats is a category, and one that does not is dropped."""

import numpy as np
import pandas as pd
import pytest

from pystan_mix.tables import MAX_LEVELS, Encoder, read_table

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", ["store_id", "SiteID", "Patient Number"])
@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize("dtype", [int, float, str])
def test_a_repeating_id_has_a_level_for_each_value(name, count, dtype):
    ids = np.arange(8, 8 + count)
    encoder = Encoder.fit(pd.DataFrame({name: np.tile(ids, 3).astype(dtype)}), "box")
    assert encoder.codings[name].levels == [str(each) for each in ids]
    for new in (ids, ids.astype(float), ids.astype(str)):
        assert (encoder.transform(pd.DataFrame({name: new})) == 2 * np.eye(count) - 1).all()


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("id", [1, 1, 2, 2, np.nan], "category"),
        ("id", [*range(60), 7], "dropped"),
        ("id", [*range(MAX_LEVELS + 1)] * 3, "dropped"),
        ("id", [0.5, 1.5] * 3, "number"),
        ("Unnamed: 0", [*range(30)] * 3, "dropped"),
        ("Sample Number", [*range(30)] * 3, "dropped"),
        ("index", [1, 2, 3] * 3, "number"),
    ],
)
def test_what_becomes_of_other_numbers_under_such_names(name, values, kind):
    assert Encoder.fit(pd.DataFrame({name: values}), "box").columns[0].kind == kind


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_long_ids_keep_every_digit(tmp_path, suffix):
    ids = [10**18 + k for k in range(3)]
    path = tmp_path / "table"
    getattr(pd.DataFrame({"user_id": ids * 2}), f"to_{suffix}")(path, index=False)
    encoder = Encoder.fit(read_table(path), "box")
    assert encoder.levels() == set(map(str, ids))
    assert encoder.transform(read_table(path, trained=encoder)).argmax(1).tolist() == [0, 1, 2] * 2
