"""How one input column becomes columns of the matrix.

Saved models hold the fields of these classes under the names in `CODINGS`, so none may change,
and the default of a new one must leave older models as they were.
`encode` returns the outputs, and whatever about the values deserves a warning.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd

from pystan_mix.words import counted

from .cells import Cells, is_missing
from .dates import Dates
from .durations import is_duration, read_duration
from .names import listed
from .number_spellings import read_quantity
from .scaling import Scaling, off_log_scale, on_log_scale
from .spellings import spelling_key
from .values import describe_cell, from_seconds, to_durations, to_labels, to_numbers, to_seconds

Encoded = tuple[list[np.ndarray], list[str]]

_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


@dataclass(frozen=True)
class Dropped:
    """A column that the model does not see."""

    kind: ClassVar[str] = "dropped"

    def output_names(self, name: str) -> list[str]:
        return []


@dataclass(frozen=True)
class Unscaled:
    """Numbers used as given."""

    kind: ClassVar[str] = "number"
    low: float
    high: float

    def output_names(self, name: str) -> list[str]:
        return [name]

    @staticmethod
    def read(values: pd.Series) -> np.ndarray:
        cure = "Use scale=True, which encodes text and dates and fills in missing values"
        numbers = to_numbers(values, ".", cure)
        if (missing := np.isnan(numbers)).any():
            where = describe_cell(values, int(missing.argmax()))
            raise ValueError(f"{where}, but scale=False cannot use NaN. {cure}.")
        return numbers

    def encode(self, values: pd.Series) -> Encoded:
        numbers = self.read(values)
        return [numbers], _outside(numbers, self.low, self.high)

    def grid(self, points: int) -> np.ndarray:
        return _evenly(self.low, self.high, points)


@dataclass(frozen=True)
class Number:
    """Scaled numbers, then an indicator of missing values if training had any.

    A column of one value and gaps has no scaling: the indicator is all that it tells.
    """

    kind: ClassVar[str] = "number"
    scaling: Scaling | None
    fill: float
    indicator: bool
    spelling: str | None  # of training text: its decimal mark, or its order of day and month
    suffix: str = ""  # a unit that stood beside the numbers in training, as in "12 kg"
    knee: float = 0.0  # unless 0, `scaling` applies to the numbers on a log scale

    def output_names(self, name: str) -> list[str]:
        return [name] * (self.scaling is not None) + [f"{name} is missing"] * self.indicator

    def read(self, values: pd.Series) -> tuple[np.ndarray, list[str]]:
        return to_numbers(values, self.spelling, unit=self.suffix), []

    def encode(self, values: pd.Series) -> Encoded:
        numbers, remarks = self.read(values)
        missing = np.isnan(numbers)
        numbers = on_log_scale(np.where(missing, self.fill, numbers), self.knee)
        scaling = self.scaling
        outputs = [scaling(numbers)] if scaling else []
        seen = (scaling.low, scaling.high) if scaling else (self.fill, self.fill)
        remarks += _outside(numbers, *seen)
        if self.indicator:
            outputs.append(_signs(missing))
        elif missing.any():
            remarks.append(f"is missing in {_rows(missing)}, where the training median is used")
        return outputs, remarks

    def grid(self, points: int) -> np.ndarray:
        if self.scaling is None:
            return np.array([self.fill])
        ends = self.scaling.core_low, self.scaling.core_high
        return off_log_scale(_evenly(*ends, points), self.knee)


@dataclass(frozen=True)
class Duration(Number):
    """Durations or times of day, as seconds."""

    def read(self, values: pd.Series) -> tuple[np.ndarray, list[str]]:
        return to_durations(values, self.spelling), []


@dataclass(frozen=True)
class Date(Number):
    """Dates, as the number of seconds since 1970 in UTC."""

    kind: ClassVar[str] = "date"
    zone: str | None = None  # of the training times, and so of new ones that state none

    @property
    def middle_year(self) -> int:
        """A two-digit year gets the century that puts it nearest this."""
        middle = self.scaling.low / 2 + self.scaling.high / 2 if self.scaling else self.fill
        return 1970 + round(middle / (365.25 * 86400))

    def read(self, values: pd.Series) -> tuple[np.ndarray, list[str]]:
        seconds, _, stated = to_seconds(values, self.spelling, self.zone, self.middle_year)
        if self.zone is None and stated not in (None, "UTC"):
            return seconds, ["states a time zone, so the training times are taken to be in UTC"]
        return seconds, []

    def grid(self, points: int) -> np.ndarray:
        return from_seconds(super().grid(points))


@dataclass(frozen=True)
class Category:
    """An output of ±1 for each level (one for two levels), then an indicator as for numbers."""

    kind: ClassVar[str] = "category"
    levels: list[str]
    indicator: bool
    codes: list[str] = field(default_factory=list)  # of the levels, if they are value labels

    @property
    def _coded(self) -> range:
        return range(len(self.levels) <= 2, len(self.levels))

    def output_names(self, name: str) -> list[str]:
        levels = [f"{name} = {self.levels[level]}" for level in self._coded]
        return levels + [f"{name} is missing"] * self.indicator

    def encode(self, values: pd.Series) -> Encoded:
        codes, labels = to_labels(values)
        matched = self.match(labels)
        level = matched[codes]
        missing = ((matched < 0) & np.array([*map(is_missing, labels)], dtype=bool))[codes]
        unseen = (level < 0) & ~missing
        remarks = []
        if unseen.any():
            new = listed(labels[code] for code in np.unique(codes[unseen]))
            remarks.append(f"has levels unseen in training ({new}), taken as the average level")
        if missing.any() and not self.indicator:
            remarks.append(f"is missing in {_rows(missing)}, taken as the average level")
            unseen |= missing
        average = 2 / len(self.levels) - 1
        outputs = [np.where(unseen, average, _signs(level == k)) for k in self._coded]
        return outputs + [_signs(missing)] * self.indicator, remarks

    def grid(self, points: int) -> np.ndarray:
        return np.array(self.levels, dtype=object)

    def match(self, labels: list[str]) -> np.ndarray:
        """Find the level that each label names, or whose code it is, or else give -1."""
        found = match_labels(labels, self.levels)
        if self.codes and (found < 0).any():
            found = np.where(found < 0, match_labels(labels, self.codes), found)
        return found


Coding = Dropped | Unscaled | Number | Category
CODINGS: dict[str, type[Coding]] = {
    "dropped": Dropped,
    "unscaled": Unscaled,
    "number": Number,
    "duration": Duration,
    "date": Date,
    "category": Category,
}


def match_labels(labels: list[str], levels: list[str]) -> np.ndarray:
    """Find each label among `levels`, or -1: by its spelling, or else by what it stands for."""
    exact = {level: k for k, level in enumerate(levels)}
    if all(label in exact for label in labels):
        return np.array([exact[label] for label in labels], dtype=int)
    meanings = _meanings(levels)
    counts = Counter(meanings)
    loose = {meaning: k for k, meaning in enumerate(meanings) if counts[meaning] == 1}
    pairs = zip(labels, _meanings(labels), strict=True)
    return np.array([exact.get(label, loose.get(key, -1)) for label, key in pairs], dtype=int)


def _meanings(labels: list[str]) -> list[object]:
    """Return keys that survive a change of dtype: 007 is 7.0, TRUE is 1, a date is its instant."""
    dates = Dates.of(Cells.of(labels)).in_utc(None)
    return [_meaning(label, date) for label, date in zip(labels, dates, strict=True)]


def _meaning(label: str, date: np.datetime64) -> object:
    if (number := read_quantity(label)).is_bare:
        return int(label) if label.isdecimal() else number.value  # a long ID keeps every digit
    if not np.isnat(date):
        return str(date)
    if is_duration(label):
        return "seconds", read_duration(label)
    key = spelling_key(label)
    return _TRUTH.get(key, key)


def _signs(flags: np.ndarray) -> np.ndarray:
    return np.where(flags, 1.0, -1.0)


def _evenly(low: float, high: float, points: int) -> np.ndarray:
    return 2 * np.linspace(low / 2, high / 2, points)  # high - low may overflow


def _rows(flags: np.ndarray) -> str:
    return counted(int(flags.sum()), "row")


def _outside(numbers: np.ndarray, low: float, high: float) -> list[str]:
    outside = (numbers < low) | (numbers > high)
    return [f"is outside the training range in {_rows(outside)}"] if outside.any() else []
