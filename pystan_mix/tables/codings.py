"""How one input column becomes columns of the matrix.

Saved models hold the fields of these classes under the names in `CODINGS`, so none may change. A
field that a saved model lacks takes its default, which must therefore leave that model as it was.

Every coding names its outputs with `output_names`. All but `Dropped` also have `encode`, which
gives the outputs for some values, `covariate`, which gives the one number that a formula's terms
read, and `grid`, which gives values across the training range.
"""

import zlib
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from typing import ClassVar, NamedTuple, Self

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

# A column of yes and no may come back as booleans or as 1 and 0, and must find the same levels.
_TRUTH_VALUES = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
SECONDS_PER_DAY = 86_400
_SECONDS_PER_YEAR = 365.25 * SECONDS_PER_DAY


class Encoded(NamedTuple):
    """One column's outputs, and whatever about its values deserves a warning."""

    outputs: list[np.ndarray]
    remarks: list[str]  # Each continues a sentence that begins with the column's name.


@dataclass(frozen=True)
class Dropped:
    """A column that the model does not see."""

    kind: ClassVar[str] = "dropped"

    def output_names(self, name: str) -> list[str]:
        return []


@dataclass(frozen=True)
class Unscaled:
    """Numbers used as given. In training they ran from `low` to `high`."""

    kind: ClassVar[str] = "number"
    low: float
    high: float

    def output_names(self, name: str) -> list[str]:
        return [name]

    @staticmethod
    def read(values: pd.Series) -> np.ndarray:
        """Return the numbers. A gap is refused, since nothing here would fill it."""
        cure = "Use scale=True, which encodes text and dates and fills in missing values"
        numbers = to_numbers(values, ".", cure)
        missing = np.isnan(numbers)
        if missing.any():
            where = describe_cell(values, int(missing.argmax()))
            raise ValueError(f"{where}, but scale=False cannot use NaN. {cure}.")
        return numbers

    def encode(self, values: pd.Series) -> Encoded:
        numbers = self.read(values)
        return Encoded([numbers], _remarks_on_range(numbers, self.low, self.high))

    def covariate(self, values: pd.Series) -> np.ndarray:
        return self.read(values)

    def grid(self, points: int) -> np.ndarray:
        return _evenly_spaced(self.low, self.high, points)


@dataclass(frozen=True)
class Number:
    """Scaled numbers, then an indicator of missing values if training had any.

    A column of one value and gaps has no scaling: the indicator is all that it tells.
    """

    kind: ClassVar[str] = "number"
    scaling: Scaling | None
    fill: float  # A gap takes this value, which is the training median.
    indicator: bool
    spelling: str | None  # It is the training text's decimal mark, or its order of day and month.
    suffix: str = ""  # This unit stood beside the numbers in training, as in "12 kg".
    knee: float = 0.0  # Unless it is 0, `scaling` applies to the numbers on a log scale.

    @classmethod
    def unfitted(cls, spelling: str | None, suffix: str = "") -> Self:
        """Return a coding that knows how its column is written, and nothing of its values."""
        return cls(scaling=None, fill=0.0, indicator=False, spelling=spelling, suffix=suffix)

    def output_names(self, name: str) -> list[str]:
        names = []
        if self.scaling is not None:
            names.append(name)
        if self.indicator:
            names.append(f"{name} is missing")
        return names

    def read(self, values: pd.Series) -> tuple[np.ndarray, list[str]]:
        """Return the numbers, with NaN in the gaps, and any remarks on how they were read."""
        return to_numbers(values, self.spelling, unit=self.suffix), []

    def encode(self, values: pd.Series) -> Encoded:
        numbers, remarks = self.read(values)
        missing = np.isnan(numbers)
        numbers = np.where(missing, self.fill, numbers)
        numbers = on_log_scale(numbers, self.knee)
        outputs = []
        if self.scaling is None:
            remarks += _remarks_on_range(numbers, self.fill, self.fill)
        else:
            outputs.append(self.scaling(numbers))
            remarks += _remarks_on_range(numbers, self.scaling.low, self.scaling.high)
        if self.indicator:
            outputs.append(_signs(missing))
        elif missing.any():
            remarks.append(f"is missing in {_n_rows(missing)}, where the training median is used")
        return Encoded(outputs, remarks)

    def covariate(self, values: pd.Series) -> np.ndarray:
        """Return the numbers in their own units, with NaN in the gaps."""
        return self.read(values)[0]

    def grid(self, points: int) -> np.ndarray:
        if self.scaling is None:
            return np.array([self.fill])
        positions = _evenly_spaced(self.scaling.core_low, self.scaling.core_high, points)
        return off_log_scale(positions, self.knee)


@dataclass(frozen=True)
class Duration(Number):
    """Durations or times of day, as seconds."""

    def read(self, values: pd.Series) -> tuple[np.ndarray, list[str]]:
        return to_durations(values, self.spelling), []


@dataclass(frozen=True)
class Date(Number):
    """Dates, as the number of seconds since 1970 in UTC."""

    kind: ClassVar[str] = "date"
    zone: str | None = None  # The training times were in it, and so are new ones that state none.

    @property
    def middle_year(self) -> int:
        """A two-digit year gets the century that puts it nearest this."""
        middle = self.scaling.low / 2 + self.scaling.high / 2 if self.scaling else self.fill
        return 1970 + round(middle / _SECONDS_PER_YEAR)

    def read(self, values: pd.Series) -> tuple[np.ndarray, list[str]]:
        instants = to_seconds(values, self.spelling, self.zone, self.middle_year)
        remarks = []
        if self.zone is None and instants.stated_zone not in (None, "UTC"):
            remarks.append("states a time zone, so the training times are taken to be in UTC")
        return instants.seconds, remarks

    def covariate(self, values: pd.Series) -> np.ndarray:
        """Return days since 1970."""
        return super().covariate(values) / SECONDS_PER_DAY

    def grid(self, points: int) -> np.ndarray:
        return from_seconds(super().grid(points))


@dataclass(frozen=True)
class Category:
    """An output of ±1 for each level (one for two levels), then an indicator as for numbers."""

    kind: ClassVar[str] = "category"
    levels: list[str]
    indicator: bool
    codes: list[str] = field(default_factory=list)  # Levels that are value labels have these.

    @property
    def _levels_with_outputs(self) -> range:
        """The positions of the levels that have an output."""
        if len(self.levels) <= 2:
            # The first level's output would be constant, or the negative of the second's.
            return range(1, len(self.levels))
        return range(len(self.levels))

    def output_names(self, name: str) -> list[str]:
        names = [f"{name} = {self.levels[level]}" for level in self._levels_with_outputs]
        if self.indicator:
            names.append(f"{name} is missing")
        return names

    def encode(self, values: pd.Series) -> Encoded:
        label_of_row, labels = to_labels(values)
        level_of_row = self.match(labels)[label_of_row]
        # A label such as "NA" is a gap only if it is not one of the levels.
        spelt_as_missing = np.array([is_missing(label) for label in labels], dtype=bool)
        missing = (level_of_row < 0) & spelt_as_missing[label_of_row]
        unseen = (level_of_row < 0) & ~missing

        remarks = []
        takes_average = unseen
        if unseen.any():
            named = listed(labels[position] for position in np.unique(label_of_row[unseen]))
            remarks.append(f"has levels unseen in training ({named}), taken as the average level")
        if missing.any() and not self.indicator:
            remarks.append(f"is missing in {_n_rows(missing)}, taken as the average level")
            takes_average = unseen | missing

        # An output is 1 for one level and -1 for all the others, so this is its mean over them.
        average = 2 / len(self.levels) - 1
        outputs = [
            np.where(takes_average, average, _signs(level_of_row == level))
            for level in self._levels_with_outputs
        ]
        if self.indicator:
            outputs.append(_signs(missing))
        return Encoded(outputs, remarks)

    def covariate(self, values: pd.Series) -> np.ndarray:
        """Return the place of each row's level, or NaN in a gap.

        Any other label gets a negative number of its own, whatever the other rows hold.
        """
        label_of_row, labels = to_labels(values)
        places = self.match(labels).astype(float)
        for position in np.flatnonzero(places < 0):
            label = labels[position]
            places[position] = np.nan if is_missing(label) else -1 - zlib.crc32(label.encode())
        return places[label_of_row]

    def grid(self, points: int) -> np.ndarray:
        return np.array(self.levels, dtype=object)

    def match(self, labels: list[str]) -> np.ndarray:
        """Find the level that each label names, or whose code it is, or else give -1."""
        positions = match_labels(labels, self.levels)
        if self.codes and (positions < 0).any():
            positions = np.where(positions < 0, match_labels(labels, self.codes), positions)
        return positions


@dataclass(frozen=True)
class Grouping(Category):
    """The labels of groups. They have no outputs, and a label that is new is no cause to warn."""

    kind: ClassVar[str] = "groups"
    is_named: bool = True  # or else it is a category with very many levels
    are_whole: bool = False  # the labels were whole numbers

    def output_names(self, name: str) -> list[str]:
        return []

    def encode(self, values: pd.Series) -> Encoded:
        return Encoded([], [])

    def label(self, place: int) -> str | int:
        """Return a group's label, as a number if it was one."""
        level = self.levels[place]
        return int(Decimal(level)) if self.are_whole else level


Coding = Dropped | Unscaled | Number | Category
CODINGS: dict[str, type[Coding]] = {
    "dropped": Dropped,
    "unscaled": Unscaled,
    "number": Number,
    "duration": Duration,
    "date": Date,
    "category": Category,
    "groups": Grouping,
}


class Inferred(NamedTuple):
    """The coding for a training column, and a phrase that tells the user about it."""

    coding: Coding
    note: str


def match_labels(labels: list[str], levels: list[str]) -> np.ndarray:
    """Find each label among `levels`, or -1: by its spelling, or else by what it stands for."""
    by_spelling = {level: position for position, level in enumerate(levels)}
    if all(label in by_spelling for label in labels):
        return np.array([by_spelling[label] for label in labels], dtype=int)

    # A meaning that two levels share, as 1 and 01 do, cannot choose between them.
    level_meanings = _meanings(levels)
    n_levels_with = Counter(level_meanings)
    by_meaning = {
        meaning: position
        for position, meaning in enumerate(level_meanings)
        if n_levels_with[meaning] == 1
    }
    positions = []
    for label, meaning in zip(labels, _meanings(labels), strict=True):
        if label in by_spelling:
            positions.append(by_spelling[label])
        else:
            positions.append(by_meaning.get(meaning, -1))
    return np.array(positions, dtype=int)


def _meanings(labels: list[str]) -> list[object]:
    """Return keys that survive a change of dtype: 007 is 7.0, TRUE is 1, a date is its instant."""
    dates = Dates.of(Cells.of(labels)).in_utc(None)
    return [_meaning(label, date) for label, date in zip(labels, dates, strict=True)]


def _meaning(label: str, date: np.datetime64) -> object:
    quantity = read_quantity(label)
    if quantity.is_bare:
        # As an integer, a long ID keeps every digit.
        return int(label) if label.isdecimal() else quantity.value
    if not np.isnat(date):
        return str(date)
    if is_duration(label):
        # The word keeps a duration apart from the plain number of its seconds.
        return "seconds", read_duration(label)
    key = spelling_key(label)
    return _TRUTH_VALUES.get(key, key)


def _signs(mask: np.ndarray) -> np.ndarray:
    return np.where(mask, 1.0, -1.0)


def _evenly_spaced(low: float, high: float, points: int) -> np.ndarray:
    # The ends are halved first, since high - low may overflow.
    return 2 * np.linspace(low / 2, high / 2, points)


def _n_rows(mask: np.ndarray) -> str:
    """Say how many rows are marked, as in "3 rows"."""
    return counted(int(mask.sum()), "row")


def _remarks_on_range(numbers: np.ndarray, low: float, high: float) -> list[str]:
    outside = (numbers < low) | (numbers > high)
    if not outside.any():
        return []
    return [f"is outside the training range in {_n_rows(outside)}"]
