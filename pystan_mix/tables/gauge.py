"""Refusing a file that is too large while it is being read, and not afterwards."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import Cells, is_numeric_type
from .encoder import check_columns
from .identifiers import has_id_name
from .quantities import Quantities
from .scaling import varies


@dataclass
class Gauge:
    """A `Watch` that gives `check` the rows with a target so far, and a least number of inputs.

    `choose` takes the table's names, and returns those of the inputs and that of the target.
    """

    choose: Callable[[list[str]], tuple[list[str], str]]
    check: Callable[[int, int], None]
    rows: int = 0
    inputs: int = 0
    target: str | None = None

    def __call__(self, batch: pa.Table) -> None:
        is_first_batch = self.target is None
        if is_first_batch:
            input_names, self.target = self.choose(batch.column_names)
            check_columns(len(input_names))
            self.inputs = sum(_is_surely_used(name, batch[name]) for name in input_names)
        self.rows += len(_finite_numbers(batch[self.target]))
        if is_first_batch:
            return  # A short file's refusal comes at once anyway, and can then give exact sizes.
        try:
            self.check(self.rows, self.inputs)
        except ValueError as error:
            raise ValueError(f"The file was not read to its end. So far: {error}") from None


def _is_surely_used(name: str, column: pa.ChunkedArray) -> bool:
    """Tell whether a column is numbers that vary, and so will be an input whatever follows."""
    if has_id_name(name):
        return False
    numbers = _finite_numbers(column)
    return len(numbers) > 1 and varies(numbers)


def _finite_numbers(column: pa.ChunkedArray) -> np.ndarray:
    """Return the finite numbers of a column that plainly holds numbers, and else none."""
    if pa.types.is_large_string(column.type):
        quantities = Quantities.if_plain(Cells(column))
        numbers = quantities.values() if quantities else np.zeros(0)
    elif is_numeric_type(column.type):
        numbers = pc.cast(column, pa.float64(), safe=False).to_numpy()
    else:
        numbers = np.zeros(0)
    return numbers[np.isfinite(numbers)]
