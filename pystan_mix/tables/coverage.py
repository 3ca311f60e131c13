"""The rows that a sample needs, to be encoded as its whole table would be."""

import numpy as np
import pandas as pd

from .cells import Cells
from .frames import as_frame
from .inference import MAX_LEVELS, has_id_name

_MOST_LABELS = 4 * MAX_LEVELS  # that are followed in a column; a level may have several spellings
_ROWS_EACH = 2  # since a label that occurs only once is a sign of free text


def unrepresented(known: pd.DataFrame | np.ndarray, new: pd.DataFrame | np.ndarray) -> np.ndarray:
    """Mark the first `new` rows that show what the `known` rows do not.

    That is a level, a gap, or that a column of numbers is not constant.
    """
    marked = np.zeros(len(new), bool)
    for (name, old), (_, values) in zip(
        as_frame(known).items(), as_frame(new).items(), strict=True
    ):
        if values.dtype.kind in "iufmM" and not has_id_name(name):
            if old.nunique() > 1 and not values.hasnans:  # the usual column, at little cost
                continue
            codes, most = pd.factorize(pd.concat([old, values]))[0], 2
        else:
            codes, most = Cells.of(pd.concat([old, values])).codes, _MOST_LABELS
        # Values are numbered as they appear, and a gap among numbers is -1.
        rows = pd.Series(codes)[codes < most]
        firsts = rows.groupby(rows).head(_ROWS_EACH).index.to_numpy()
        marked[firsts[firsts >= len(old)] - len(old)] = True
    return marked
