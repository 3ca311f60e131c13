import pandas as pd
import pytest

from pystan_mix.tables import spreadsheet_safe


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_formulas_become_text_and_numbers_stay(dtype):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx"]
    harmless = ["-3.5", "+1e-3", "-1,5", "a=b", "007"]
    frame = pd.DataFrame({"=head": pd.Series(formulas + harmless, dtype=dtype), "y": -3.5})
    safe = spreadsheet_safe(frame)
    assert safe["'=head"].tolist() == [f"'{cell}" for cell in formulas] + harmless
    assert (safe["y"] == -3.5).all()
    assert frame["=head"][0] == "=1+1"
