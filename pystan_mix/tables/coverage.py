"""The rows that a sample needs, to be encoded as its whole table would be."""

import numpy as np
import pandas as pd

from .cells import Cells
from .frames import as_frame
from .identifiers import has_id_name
from .infer_category import MAX_LEVELS

# More labels are followed in a column than it may have levels, as a level may have many spellings.
_MOST_LABELS = 4 * MAX_LEVELS
# Two distinct values are enough to show that a column of numbers is not constant.
_MOST_NUMBERS = 2
# Each value is kept in this many rows, since a label that occurs only once is a sign of free text.
_ROWS_PER_VALUE = 2


def unrepresented(known: pd.DataFrame | np.ndarray, new: pd.DataFrame | np.ndarray) -> np.ndarray:
    """Mark the first `new` rows that show what the `known` rows do not.

    That is a level, a gap, or that a column of numbers is not constant.
    """
    marked = np.zeros(len(new), bool)
    columns = zip(as_frame(known).items(), as_frame(new).items(), strict=True)
    for (name, known_values), (_, new_values) in columns:
        is_quantity = new_values.dtype.kind in "iufmM" and not has_id_name(name)
        if is_quantity and known_values.nunique() > 1 and not new_values.hasnans:
            continue  # This is the usual column, and it is settled at little cost.

        # Values are numbered as they appear, and a gap among numbers is -1.
        all_values = pd.concat([known_values, new_values])
        if is_quantity:
            codes, _ = pd.factorize(all_values)
            n_followed = _MOST_NUMBERS
        else:
            codes = Cells.of(all_values).codes
            n_followed = _MOST_LABELS
        followed = pd.Series(codes)[codes < n_followed]
        first_rows = followed.groupby(followed).head(_ROWS_PER_VALUE).index.to_numpy()
        first_new_rows = first_rows[first_rows >= len(known_values)] - len(known_values)
        marked[first_new_rows] = True
    return marked
