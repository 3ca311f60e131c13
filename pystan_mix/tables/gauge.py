"""Refusing a file that is too large while it is being read, and not afterwards."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import Cells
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
        if first := self.target is None:
            names, self.target = self.choose(batch.column_names)
            check_columns(len(names))
            numbers = (_numbers(batch[name]) for name in names if not has_id_name(name))
            self.inputs = sum(len(each) > 1 and varies(each) for each in numbers)
        self.rows += len(_numbers(batch[self.target]))
        if first:  # a short file's refusal comes at once anyway, and can give exact sizes
            return
        try:
            self.check(self.rows, self.inputs)
        except ValueError as error:
            raise ValueError(f"The file was not read to its end. So far: {error}") from None


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    """Return the finite numbers of a column that plainly holds numbers, and else none."""
    if pa.types.is_large_string(column.type):
        plain = Quantities.if_plain(Cells(column))
        numbers = plain.values() if plain else np.zeros(0)
    elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        numbers = pc.cast(column, pa.float64(), safe=False).to_numpy()
    else:
        numbers = np.zeros(0)
    return numbers[np.isfinite(numbers)]
