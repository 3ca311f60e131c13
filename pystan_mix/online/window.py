"""Scaling that cannot see the future: from the first rows, or from ranges that the user gives."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pystan_mix.tables import Encoder, find_column
from pystan_mix.tables.scaling import varies
from pystan_mix.tables.target_scale import TargetScale

AUTO_WINDOW = 30  # a later row then leaves its range 2 times in 31
# The window's range takes this much of [-1, 1]. The rest is for later rows that leave it.
_INNER = 2 / 3
_TRIES_TO_WAKE = 20
_SLACK = 1e-9


@dataclass(frozen=True)
class Window:
    """How rows reach the model. Saved fits hold these fields, so none may change.

    A column that is constant in the window keeps an input, at 0, and is `asleep` with that value.
    The first other value sets its scale, and moves it to `origins` with the constant's code.
    """

    size: int
    asleep: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, float] = field(default_factory=dict)
    # Until the window is full, its rows as they were given: the scaling is still to be settled.
    open_rows: dict[str, Any] | None = None

    def design(self, encoder: Encoder, inputs: np.ndarray) -> np.ndarray:
        """Return the paper's X, with the intercept first, from what `encoder` made."""
        inputs, places, reached = inputs.copy(), [], 0
        for column in encoder.columns:
            if column.name in self.origins:
                inputs[:, reached] = (inputs[:, reached] - self.origins[column.name]) / 2
            places += [reached] * (column.name in self.asleep)
            reached += len(column.outputs)
        # Linear inside the range, then bending smoothly towards ±1.
        beyond = np.maximum(np.abs(inputs) - 1, 0)
        bent = np.sign(inputs) * (1 - (1 - _INNER) / (1 + beyond * _INNER / (1 - _INNER)))
        boxed = np.insert(np.where(beyond > 0, bent, _INNER * inputs), places, 0, axis=1)
        return np.column_stack([np.ones(len(boxed)), boxed])

    def input_names(self, encoder: Encoder) -> list[str]:
        """Name the columns of the design after the intercept."""
        return [
            name
            for column in encoder.columns
            for name in [encoder.output_names[output] for output in column.outputs]
            + [column.name] * (column.name in self.asleep)
        ]


def read_ranges(ranges: Any, names: Sequence[str]) -> dict[str, list[Any]]:
    """Return each range by its column's name. A sequence has one, or None, for each column."""
    if ranges is None:
        return {}
    if isinstance(ranges, Mapping):
        pairs = [(find_column(names, name), given) for name, given in ranges.items()]
    elif isinstance(ranges, list) and len(ranges) == len(names):
        pairs = [pair for pair in zip(names, ranges, strict=True) if pair[1] is not None]
    else:
        raise ValueError(
            f"ranges={ranges!r} does not describe the {len(names)} columns. Give "
            "{name: (low, high)}, or a list with a pair, or None, for each column."
        )
    for name, given in pairs:
        if not (isinstance(given, list) and len(given) > 2) and not _is_text_pair(given):
            check_range(f"ranges[{name!r}]", given)
    return dict(pairs)


def check_range(name: str, given: Any) -> None:
    """Refuse anything but two finite numbers in order."""
    pair = isinstance(given, list) and len(given) == 2
    if not (pair and all(isinstance(end, int | float) for end in given)) or not (
        -np.inf < given[0] < given[1] < np.inf
    ):
        raise ValueError(f"{name}={given!r} is not a range. Give (low, high), with low < high.")


def open_window(
    frame: pd.DataFrame, size: int, ranges: dict[str, list[Any]], *, by_name: bool
) -> tuple[Encoder, Window]:
    """Learn the encoding from the first `size` rows, and from `ranges` where they are given."""
    rows = frame.iloc[: max(size, 1)].copy()
    for name in ranges:
        rows[name] = 0.0
    encoder = Encoder.fit(rows if by_name else rows.to_numpy(), "box")
    for name, given in ranges.items():
        # A range is one of numbers even under the name of an ID, so the name is held back.
        values = pd.Series(given * 2, dtype="category" if len(given) > 2 else None)
        encoder = _recoded(
            encoder, name, Encoder.fit(values.to_frame("x"), "box"), "as given in ranges"
        )
    constant = [c.name for c in encoder.columns if not c.outputs and c.note == "constant"]
    asleep = {name: _cell(rows[name].iloc[0]) for name in constant}
    if len(frame) >= size:
        return encoder, Window(size, asleep)
    cells = {
        name: {"dtype": str(values.dtype), "values": [_cell(value) for value in values]}
        for name, values in frame.items()
    }
    return encoder, Window(size, asleep, open_rows=cells)


def with_open_rows(window: Window, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of an unfilled window, followed by `frame`."""
    earlier = pd.DataFrame(
        {
            name: pd.Series(cells["values"], dtype=object).astype(cells["dtype"])
            for name, cells in (window.open_rows or {}).items()
        }
    )
    joined = pd.concat([earlier, frame.filter(earlier.columns)], ignore_index=True)
    return joined.astype(dict.fromkeys(earlier.select_dtypes("category").columns, "category"))


def wake(
    encoder: Encoder, window: Window, inputs: np.ndarray, frame: pd.DataFrame
) -> tuple[Encoder, Window, np.ndarray]:
    """Scale the sleeping columns that vary in `frame`, and add them to the earlier `inputs`.

    No earlier row of the design changes, so no earlier forecast would have.
    """
    for name, constant in window.asleep.items():
        if name in frame and (single := _first_change(constant, frame[name])):
            origin = float(single.transform(pd.DataFrame({name: [constant]}), warn=False)[0, 0])
            encoder = _recoded(
                encoder, name, single, "constant at first, so scaled by its first change"
            )
            place = next(column.outputs[0] for column in encoder.columns if column.name == name)
            inputs = np.insert(inputs, place, origin, axis=1)
            asleep = {other: value for other, value in window.asleep.items() if other != name}
            window = replace(window, asleep=asleep, origins=window.origins | {name: origin})
    return encoder, window, inputs


def target_scale(y: np.ndarray, name: str, given: list[float] | None) -> TargetScale:
    """Return the scale of the window's y, or of a uniform law on the `given` range.

    While y has one value, any scale serves: the sequence starts anew once the window is full.
    """
    if given:
        return TargetScale(name, given[0] / 2 + given[1] / 2, (given[1] - given[0]) / 12**0.5)
    if not varies(y):
        return TargetScale(name, float(y[0]), float(abs(y[0])) or 1.0)
    return TargetScale.fit(y, name)


def outside(encoder: Encoder, inputs: np.ndarray, low: Any, high: Any) -> dict[str, np.ndarray]:
    """Return, for each column that has any, the rows past its limits or at an unknown level."""
    past = (inputs < low - _SLACK) | (inputs > high + _SLACK)
    found = {}
    for column in encoder.columns:
        outputs = list(column.outputs)
        odd = np.abs(inputs[:, outputs]) != 1 if column.kind == "category" else past[:, outputs]
        if odd.any():
            found[column.name] = odd.any(axis=1)
    return found


def _first_change(constant: Any, values: pd.Series) -> Encoder | None:
    dtype = "category" if isinstance(values.dtype, pd.CategoricalDtype) else None
    for value in values.dropna().drop_duplicates().head(_TRIES_TO_WAKE):
        pair = pd.Series([constant, _cell(value)] * 2, dtype=dtype)
        single = Encoder.fit(pair.to_frame(values.name), "box")
        if single.width == 1 and single.output_names[0] != f"{values.name} is missing":
            return single
    return None


def _recoded(encoder: Encoder, name: str, single: Encoder, why: str) -> Encoder:
    """Return `encoder` with one column coded as `single` codes it."""
    whole, (new,) = json.loads(encoder.to_json()), json.loads(single.to_json())["columns"]
    new["name"] = name
    new["note"] += f"; {why}"
    whole["columns"] = [new if old["name"] == new["name"] else old for old in whole["columns"]]
    return Encoder.from_json(json.dumps(whole))


def _is_text_pair(given: Any) -> bool:
    return isinstance(given, list) and len(given) == 2 and all(isinstance(v, str) for v in given)


def _cell(value: Any) -> Any:
    """Return a table's cell as JSON can hold it."""
    if pd.isna(value):
        return None
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if isinstance(value, int | float | str) else str(value)
