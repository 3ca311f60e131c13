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

# With a window of so many rows, a later row leaves its range 2 times in 31.
AUTO_WINDOW = 30
# The window's range takes this much of [-1, 1]. The rest is for later rows that leave it.
_INNER = 2 / 3
# Each attempt to wake a column fits an encoder, so only so many of its new values are tried.
_TRIES_TO_WAKE = 20
# A value on the edge of a range may be past it by this much, through rounding alone.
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
        inputs = inputs.copy()
        sleeping_places = []
        place = 0  # It is that of the column's first output.
        for column in encoder.columns:
            if column.name in self.origins:
                # The constant goes to 0, where the column was while it slept.
                inputs[:, place] = (inputs[:, place] - self.origins[column.name]) / 2
            if column.name in self.asleep:
                sleeping_places.append(place)
            place += len(column.outputs)
        boxed = np.insert(_into_box(inputs), sleeping_places, 0, axis=1)
        return np.column_stack([np.ones(len(boxed)), boxed])

    def input_names(self, encoder: Encoder) -> list[str]:
        """Name the columns of the design after the intercept."""
        names = []
        for column in encoder.columns:
            names += [encoder.output_names[output] for output in column.outputs]
            if column.name in self.asleep:
                names.append(column.name)
        return names


def _into_box(inputs: np.ndarray) -> np.ndarray:
    """Map the line into (-1, 1): linearly inside the window's range, and smoothly beyond it."""
    beyond = np.maximum(np.abs(inputs) - 1, 0)
    margin = 1 - _INNER
    bent = np.sign(inputs) * (1 - margin / (1 + beyond * _INNER / margin))
    return np.where(beyond > 0, bent, _INNER * inputs)


def read_ranges(ranges: Any, names: Sequence[str]) -> dict[str, list[Any]]:
    """Return each range by its column's name. A sequence has one, or None, for each column."""
    if ranges is None:
        return {}
    if isinstance(ranges, Mapping):
        pairs = [(find_column(names, name), given) for name, given in ranges.items()]
    elif isinstance(ranges, list) and len(ranges) == len(names):
        every_column = zip(names, ranges, strict=True)
        pairs = [(name, given) for name, given in every_column if given is not None]
    else:
        raise ValueError(
            f"ranges={ranges!r} does not describe the {len(names)} columns. Give "
            "{name: (low, high)}, or a list with a pair, or None, for each column."
        )
    for name, given in pairs:
        if not (_is_list_of_levels(given) or _is_text_pair(given)):
            check_range(f"ranges[{name!r}]", given)
    return dict(pairs)


def check_range(name: str, given: Any) -> None:
    """Refuse anything but two finite numbers in order."""
    is_two_numbers = _is_pair(given) and all(isinstance(end, int | float) for end in given)
    if not (is_two_numbers and -np.inf < given[0] < given[1] < np.inf):
        raise ValueError(f"{name}={given!r} is not a range. Give (low, high), with low < high.")


def open_window(
    frame: pd.DataFrame, size: int, ranges: dict[str, list[Any]], *, by_name: bool
) -> tuple[Encoder, Window]:
    """Learn the encoding from the first `size` rows, and from `ranges` where they are given."""
    rows = frame.iloc[: max(size, 1)].copy()
    for name in ranges:
        rows[name] = 0.0  # Its values play no part, since its coding is replaced below.
    encoder = Encoder.fit(rows if by_name else rows.to_numpy(), "box")
    for name, given in ranges.items():
        encoder = _recoded(encoder, name, _range_encoder(given), "as given in ranges")
    asleep = {
        column.name: _json_cell(rows[column.name].iloc[0])
        for column in encoder.columns
        if not column.outputs and column.note == "constant"
    }
    if len(frame) >= size:
        return encoder, Window(size, asleep)
    open_rows = {name: _json_column(values) for name, values in frame.items()}
    return encoder, Window(size, asleep, open_rows=open_rows)


def _range_encoder(given: list[Any]) -> Encoder:
    """Return the encoder of one column that has this range, or these levels."""
    # Each value stands twice, as those of an ID or of free text would not.
    values = pd.Series(given * 2, dtype="category" if _is_list_of_levels(given) else None)
    # A range is one of numbers even under the name of an ID, so the name is held back.
    return Encoder.fit(values.to_frame("x"), "box")


def with_open_rows(window: Window, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of an unfilled window, followed by `frame`."""
    columns = {}
    for name, stored in (window.open_rows or {}).items():
        columns[name] = pd.Series(stored["values"], dtype=object).astype(stored["dtype"])
    earlier = pd.DataFrame(columns)
    joined = pd.concat([earlier, frame.filter(earlier.columns)], ignore_index=True)
    # Categories whose levels differ lose their type when they are joined.
    categories = earlier.select_dtypes("category").columns
    return joined.astype(dict.fromkeys(categories, "category"))


def wake(
    encoder: Encoder, window: Window, inputs: np.ndarray, frame: pd.DataFrame
) -> tuple[Encoder, Window, np.ndarray]:
    """Scale the sleeping columns that vary in `frame`, and add them to the earlier `inputs`.

    No earlier row of the design changes, so no earlier forecast would have.
    """
    for name, constant in window.asleep.items():
        if name not in frame:
            continue
        column_encoder = _first_change_encoder(constant, frame[name])
        if column_encoder is None:
            continue
        encoded_constant = column_encoder.transform(pd.DataFrame({name: [constant]}), warn=False)
        origin = float(encoded_constant[0, 0])
        why = "constant at first, so scaled by its first change"
        encoder = _recoded(encoder, name, column_encoder, why)
        place = next(column.outputs[0] for column in encoder.columns if column.name == name)
        inputs = np.insert(inputs, place, origin, axis=1)
        asleep = {other: value for other, value in window.asleep.items() if other != name}
        window = replace(window, asleep=asleep, origins=window.origins | {name: origin})
    return encoder, window, inputs


def target_scale(y: np.ndarray, name: str, target_range: list[float] | None) -> TargetScale:
    """Return the scale of the window's y, or of a uniform law on `target_range`.

    While y has one value, any scale serves: the sequence starts anew once the window is full.
    """
    if target_range:
        low, high = target_range
        return TargetScale(name, centre=low / 2 + high / 2, spread=(high - low) / 12**0.5)
    if not varies(y):
        return TargetScale(name, centre=float(y[0]), spread=float(abs(y[0])) or 1.0)
    return TargetScale.fit(y, name)


def rows_outside(
    encoder: Encoder, inputs: np.ndarray, low: Any, high: Any
) -> dict[str, np.ndarray]:
    """Return, for each column that has any, the rows past its limits or at an unknown level."""
    past_limits = (inputs < low - _SLACK) | (inputs > high + _SLACK)
    by_column = {}
    for column in encoder.columns:
        outputs = list(column.outputs)
        if column.kind == "category":
            # A known level's outputs are all ±1, and an unknown one gets their average.
            outside = np.abs(inputs[:, outputs]) != 1
        else:
            outside = past_limits[:, outputs]
        if outside.any():
            by_column[column.name] = outside.any(axis=1)
    return by_column


def _first_change_encoder(constant: Any, values: pd.Series) -> Encoder | None:
    """Return the encoder of the constant and the first value that is read as another, if any."""
    dtype = "category" if isinstance(values.dtype, pd.CategoricalDtype) else None
    for value in values.dropna().drop_duplicates().head(_TRIES_TO_WAKE):
        # Each value stands twice, so that the column is not taken for an ID.
        pair = pd.Series([constant, _json_cell(value)] * 2, dtype=dtype)
        encoder = Encoder.fit(pair.to_frame(values.name), "box")
        (coding,) = encoder.codings.values()
        # A value that is read as a gap gives an output too, but only the indicator of gaps.
        if encoder.width == 1 and not getattr(coding, "indicator", False):
            return encoder
    return None


def _recoded(encoder: Encoder, name: str, column_encoder: Encoder, why: str) -> Encoder:
    """Return `encoder` with one column coded as `column_encoder` codes its only one."""
    record = json.loads(encoder.to_json())
    (new,) = json.loads(column_encoder.to_json())["columns"]
    new["name"] = name
    new["note"] += f"; {why}"
    record["columns"] = [new if old["name"] == name else old for old in record["columns"]]
    return Encoder.from_json(json.dumps(record))


def _is_list_of_levels(given: Any) -> bool:
    return isinstance(given, list) and len(given) > 2


def _is_pair(given: Any) -> bool:
    return isinstance(given, list) and len(given) == 2


def _is_text_pair(given: Any) -> bool:
    """Tell whether it may be two dates, or two levels."""
    return _is_pair(given) and all(isinstance(value, str) for value in given)


def _json_column(values: pd.Series) -> dict[str, Any]:
    """Return a table's column as JSON can hold it."""
    return {"dtype": str(values.dtype), "values": [_json_cell(value) for value in values]}


def _json_cell(value: Any) -> Any:
    """Return a table's cell as JSON can hold it."""
    if pd.isna(value):
        return None
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    return value if isinstance(value, int | float | str) else str(value)
