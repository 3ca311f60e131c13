"""Labels and codes keep their identity, and the spellings of one word are one label."""

import pandas as pd
import pytest

from pystan_mix.tables import Encoder, TableOptions, read_table
from pystan_mix.tables.classes import to_classes, to_known_classes


@pytest.fixture
def classes(save):
    def classes(cells, levels=(), ordinal=False, **options):
        path = save("x,y\n" + "".join(f"{k % 2},{cell}\n" for k, cell in enumerate(cells)))
        column = read_table(path, TableOptions(**options), classes="Y")["y"]
        return to_classes(column, levels, ordinal=ordinal)

    return classes


def filled(values):
    return values.astype(object).where(values.notna(), None).tolist()


DISTINCT = [
    ["AA", "Aa", "aa"],
    ["AABB", "AaBb", "Aabb", "aabb"],
    ["A/A", "A/a", "a/a"],
    ["B", "b", "C"],
    ["01", "1", "001"],
    ["1.1", "1.10", "1.2"],
]


@pytest.mark.parametrize("codes", DISTINCT)
def test_codes_are_distinct_classes(classes, codes):
    assert filled(classes(codes * 2)) == codes * 2


@pytest.mark.parametrize("codes", DISTINCT[:4])
def test_codes_are_distinct_levels(codes):
    assert Encoder.fit(pd.DataFrame({"x": codes * 2}), "box").levels() == set(codes)


def test_a_new_genotype_is_not_taken_for_a_known_one():
    encoder = Encoder.fit(pd.DataFrame({"x": ["AA", "BB"] * 2}), "box")
    with pytest.warns(UserWarning, match="unseen in training .'Aa'"):
        assert encoder.transform(pd.DataFrame({"x": ["Aa"]})).item() == 0


@pytest.mark.parametrize("categorical", [(), ("y",)])
def test_spellings_of_a_word_are_one_class(classes, categorical):
    found = classes(["Yes", "yes ", "YES.", "Yes", "No", "NO", "No"], categorical=categorical)
    assert filled(found) == ["Yes"] * 4 + ["No"] * 3


def test_whole_numbers_stay_numbers_and_their_gaps_stay_gaps(classes):
    found = classes(["10", "2.0", "2", "?", "NA", "-9.0", "-1"], missing=("-9",))
    assert filled(found) == [10, 2, 2, None, None, None, -1]
    assert found.cat.categories.tolist() == [-1, 2, 10]


def test_na_is_a_class_only_where_it_is_declared(classes):
    cells = ["EU", "NA", "", "None"]
    assert filled(classes(cells)) == ["EU", None, None, "None"]
    assert filled(classes(cells, categorical=("y",))) == ["EU", "NA", None, "None"]
    assert filled(classes(cells, ["None,NA,EU"])) == ["EU", "NA", None, "None"]


@pytest.mark.parametrize(
    ("cells", "levels", "order"),
    [
        (["10", "1.5", "2"], [], ["1.5", "2", "10"]),
        (["2.0", "1.5", "1.0"], ["1,1.5,2"], ["1", "1.5", "2"]),
        (["1", "2", "3"], ["3.0,2.0,1.0"], [3, 2, 1]),
        (["01", "1", "02"], ["1,02,01"], ["1", "02", "01"]),
        (["high", "LOW", "low", "low"], ["Low, Mid, High"], ["low", "high"]),
    ],
)
def test_the_order_is_that_of_the_levels_or_else_of_the_numbers(classes, cells, levels, order):
    found = classes(cells, levels, ordinal=True)
    assert found.cat.ordered
    assert found.cat.categories.tolist() == order


@pytest.mark.parametrize(("cells", "levels"), [(["A", "a", "B"], "A,B"), (["1", "01", "2"], "1,2")])
def test_two_codes_never_share_a_level(classes, cells, levels):
    with pytest.raises(ValueError, match=f"--levels lacks '{cells[1]}'"):
        classes(cells, [levels])


@pytest.mark.parametrize(
    ("known", "cells", "expected"),
    [
        (["No", "Yes"], ["YES", "YES", "no.", "NA", "maybe"], ["Yes", "Yes", "No", None, "maybe"]),
        ([0, 1], ["1", "0.0", "?"], [1, 0, None]),
        ([False, True], ["TRUE", "false"], [True, False]),
        (["EU", "NA"], ["NA", ""], ["NA", None]),
        (["01", "1"], ["1", "01"], ["1", "01"]),
        (["1", "1.5"], [1.0, 1.5], ["1", "1.5"]),
        (["AA", "BB"], ["Aa"], ["Aa"]),
    ],
)
def test_new_rows_find_the_classes_of_a_model(known, cells, expected):
    assert filled(to_known_classes(pd.Series(cells), known)) == expected
