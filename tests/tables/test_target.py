import numpy as np
import pandas as pd
import pytest

from pystan_mix.tables import find_column, split_target

FRAME = pd.DataFrame({"a": [1, 2], "b": ["u", "v"], "c": [0, 1], "Body Mass": ["3.5", "NA"]})


def test_names_forgive_case_and_spaces_but_an_exact_one_wins():
    assert find_column(FRAME.columns, " bodymass") == "Body Mass"
    assert find_column(["ab", "AB"], "AB") == "AB"
    with pytest.raises(ValueError, match="could be the columns 'ab', 'AB'"):
        find_column(["ab", "AB"], "Ab")


def test_the_target_is_floats_with_its_gaps_kept():
    X, y = split_target(FRAME, "body mass", drop=["B"])
    assert (list(X.columns), y.name) == (["a", "c"], "Body Mass")
    np.testing.assert_equal(y.to_numpy(), [3.5, np.nan])
    assert split_target(FRAME.assign(b=["2 °C", "-1.5 °C"]), "b")[1].tolist() == [2, -1.5]
    assert list(split_target(FRAME, "a", features=["C", "b", "c"])[0].columns) == ["c", "b"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Body Mas"], "Did you mean 'Body Mass'"),
        (["b"], "'b' has 'u' in row 1.*must be numeric"),
        (["a", ["a", "c"]], "cannot be an input"),
        (["a", [], ["zz"]], "no column 'zz'"),
    ],
)
def test_a_wrong_choice_is_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        split_target(FRAME, *arguments)
