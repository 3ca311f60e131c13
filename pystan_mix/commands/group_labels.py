"""A file's columns of groups are labels, so that 007 stays 007, and 1.10 is not 1.1."""

import re

import pandas as pd

from pystan_mix.tables.cells import is_missing

# A float holds such a number exactly, and writes it back as it was typed.
_PLAIN_WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]{0,14}")


def as_groups(typed: pd.Series) -> pd.Series:
    """Take a category of cells as typed. NA becomes a gap, and plain whole numbers sort as such."""
    gaps = [label for label in typed.cat.categories if is_missing(label)]
    labels = typed.cat.remove_categories(gaps)
    if all(_PLAIN_WHOLE_NUMBER.fullmatch(label) for label in labels.cat.categories):
        return labels.astype(object).astype(float)
    return labels
