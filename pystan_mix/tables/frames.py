"""Any array or frame that a program may pass, as a NumPy array or a pandas DataFrame."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils.validation import check_array

from .names import unique_names


def unmasked(values: Any) -> Any:
    """Return a masked array with gaps where it is masked, and anything else as it is."""
    if not isinstance(values, np.ma.MaskedArray) or values.dtype.names:
        return values
    if values.dtype.kind in "mM":
        return values.filled(values.dtype.type("NaT"))
    # Only floats and objects can hold NaN.
    dtype = float if values.dtype.kind in "biuf" else object
    return np.ma.filled(values.astype(dtype), np.nan)


def named_frame(X: Any) -> pd.DataFrame | None:
    """Return a table whose columns have names, from whichever library, and else None."""
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        return pd.DataFrame({name: unmasked(X[name]) for name in X.dtype.names})
    # The tables of polars, Arrow, DuckDB and others all offer this interface.
    if hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"):
        table = pa.table(X)
        names = unique_names(table.column_names)
        columns = [to_series(column) for column in table.columns]
        return pd.DataFrame(dict(zip(names, columns, strict=True)))
    return None


def as_table(X: Any, estimator: Any) -> pd.DataFrame | np.ndarray:
    """Return a DataFrame if the columns have names, and else an array."""
    frame = named_frame(X)
    if frame is not None:
        return frame
    X = unmasked(X)
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "SU":
        X = np.array(X, dtype=object)  # Otherwise numbers beside text would become text too.
    # The encoder names the row and the column of a value that is not finite, or not a number.
    array = check_array(X, dtype=None, ensure_all_finite=False, estimator=estimator, input_name="X")
    is_nested = array.dtype == object and any(isinstance(cell, dict | list) for cell in array.flat)
    if is_nested or array.dtype.kind in "biuf":
        # For nested values this raises the TypeError that scikit-learn's estimators all do.
        return array.astype(float, copy=False)
    return array


def to_series(column: pa.ChunkedArray) -> pd.Series:
    """Return an Arrow column in pandas, which lacks some of Arrow's kinds of text."""
    if not pa.types.is_dictionary(column.type):
        return column.to_pandas()
    # Each chunk has a dictionary of its own, so each is spelt out before they are joined.
    chunks = [chunk.dictionary.to_pandas().reindex(chunk.indices) for chunk in column.chunks]
    values = pd.concat(chunks, ignore_index=True) if chunks else pd.Series([], dtype=object)
    return values.astype("category")


def as_frame(X: Any) -> pd.DataFrame:
    """Return a DataFrame with distinct names. An array's columns are x0, x1 and so on."""
    if isinstance(X, pd.DataFrame):
        return X.set_axis(unique_names(X.columns), axis=1)
    array = np.asarray(X)
    if array.ndim != 2:
        raise ValueError(
            f"X must be a dense table of rows and columns, but this {type(X).__name__} has shape "
            f"{array.shape}. Reshape your data: X.reshape(-1, 1) makes a single column."
        )
    names = [f"x{position}" for position in range(array.shape[1])]
    frame = pd.DataFrame(array, columns=names, copy=False)
    return frame.infer_objects() if array.dtype == object else frame
