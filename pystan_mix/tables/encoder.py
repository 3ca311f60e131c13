"""A table's columns as one matrix of finite numbers, the same way in training and prediction."""

import json
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
import pandas as pd

from pystan_mix import words

from .codings import CODINGS, Category, Coding, Dropped, Number
from .frames import as_frame
from .identifiers import FEW_LEVELS
from .inference import infer
from .names import find_column, listed, name_key, unique_names
from .origin import Origin
from .scaling import Scaling
from .uses import AS_GROUPS, Use, infer_for

# This limits both the table and the encoded matrix, which is dense: a row then takes 40 kB.
MAX_COLUMNS = 5_000
# A message names at most this many columns, so that it stays readable.
_MOST_NAMED = 20
_ONLY_AN_INPUT = Use()

Style = Literal["box", "unskewed", "standard", "none"]


class ExtrapolationWarning(UserWarning):
    """Some rows to predict lie beyond the training rows, or have a level or a gap new to them."""


@dataclass(frozen=True)
class Column:
    """What became of one input column."""

    name: str
    kind: str  # It is "number", "category", "date", "groups" or "dropped".
    note: str  # It says how the column was read, or why it was dropped.
    outputs: tuple[int, ...]  # These are its positions in the encoded matrix.
    logarithmic: bool = False
    use: Use = _ONLY_AN_INPUT

    @property
    def is_used(self) -> bool:
        return bool(self.outputs) or self.use.is_stated

    @property
    def is_needed(self) -> bool:
        """Whether a new table must have it. Without groups, its rows are those of a new group."""
        return self.is_used and not self.use.is_apart and self.kind != "groups"


class _Input(NamedTuple):
    """One column of the training table, its coding, and what the user is told about it."""

    name: str
    coding: Coding
    note: str
    use: Use = _ONLY_AN_INPUT


class Encoder:
    """Turns tables into matrices. Make one with `fit` or `from_json`.

    `codings` has each column's coding by name. `by_name` says whether the training table had names,
    by which new tables are then matched. `sep` is the training file's separator, and `notes` say
    which of its rows were left out.
    """

    def __init__(
        self,
        inputs: Sequence[tuple[Any, ...]],
        by_name: bool,
        sep: str | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        self.codings = {name: coding for name, coding, *_ in inputs}
        self.by_name = by_name
        self.sep = sep
        self.notes = tuple(notes)
        columns: list[Column] = []
        output_names: list[str] = []
        for name, coding, note, use in (_Input(*each) for each in inputs):
            start = len(output_names)
            output_names += coding.output_names(name) if use.is_input else []
            outputs = tuple(range(start, len(output_names)))
            logarithmic = isinstance(coding, Number) and coding.knee > 0
            columns.append(Column(name, coding.kind, note, outputs, logarithmic, use))
        self.columns = tuple(columns)
        self.output_names = tuple(unique_names(output_names))
        self.width = len(output_names)

    @classmethod
    def fit(
        cls,
        X: pd.DataFrame | np.ndarray,
        style: Style,
        uses: Mapping[str, Use] | None = None,
        apart: Mapping[str, Any] | None = None,
    ) -> Self:
        """Learn each column's coding, and that of any values that came `apart` from the table.

        "box" maps the training values into [-1, 1], "standard" to mean 0 and sd 1, and "none"
        takes numbers as given. "unskewed" is "box" after a log scale for long right tails.
        Without `uses` every column is an input, however many levels it has.
        """
        if style not in get_args(Style):
            raise ValueError(f"Unknown style {style!r}. Use one of {get_args(Style)}.")
        frame = as_frame(X)
        if not len(frame):
            raise ValueError("The table has 0 rows, so there is nothing to learn from.")
        check_columns(frame.shape[1])
        origin = Origin.of(X) or Origin()
        others = {name: pd.Series(values, name=name) for name, values in (apart or {}).items()}
        inputs = []
        for name, values in [*frame.items(), *others.items()]:
            use = replace(uses[name], is_apart=name in others) if uses else Use()
            inferred, use = infer_for(use, values, style, origin, may_group=bool(uses))
            inputs.append(_Input(name, *inferred, use))
        if frame.index.has_duplicates and style != "none":
            inputs = _drop_ids_of_copied_rows(inputs, frame, style, origin)
        encoder = cls(inputs, isinstance(X, pd.DataFrame), origin.sep, origin.notes)
        if encoder.width > MAX_COLUMNS:
            widest_first = sorted(encoder.columns, key=lambda column: -len(column.outputs))
            widest = listed(column.name for column in widest_first[:3])
            raise ValueError(
                f"Encoding would make {encoder.width:,} columns, and the limit is {MAX_COLUMNS:,}. "
                f"Use --drop on some; the widest are {widest}."
            )
        return encoder

    def stating(self, names: Container[str]) -> "Encoder":
        """Return the encoder in which these columns are covariates too."""
        inputs = [
            _Input(name, coding, note, replace(use, is_stated=use.is_stated or name in names))
            for name, coding, note, use in self.inputs
        ]
        return Encoder(inputs, self.by_name, self.sep, self.notes)

    def transform(self, X: pd.DataFrame | np.ndarray, *, warn: bool = True) -> np.ndarray:
        """Return the (rows, width) matrix, with one warning for all that training did not see."""
        frame = self.align(X)
        matrix = np.empty((len(frame), self.width))
        remarks = []
        for column in self.columns:
            # A forecast lies past the training times by design.
            can_surprise = column.is_needed and column.use.role != "time"
            if not (column.outputs or (warn and can_surprise)):
                continue
            coding: Any = self.codings[column.name]
            encoded = coding.encode(frame[column.name])
            for position, output in zip(column.outputs, encoded.outputs, strict=False):
                matrix[:, position] = output
            if column.use.role != "time":
                remarks += [f"{column.name!r} {remark}" for remark in encoded.remarks]
        if warn and remarks:
            message = f"Some predictions go beyond the training data: {'; '.join(remarks)}."
            words.warn(message, ExtrapolationWarning, stacklevel=2)
        return matrix

    def covariates(
        self, X: pd.DataFrame | np.ndarray, given: Mapping[str, Any]
    ) -> dict[str, np.ndarray]:
        """Return the numbers that terms read, from values that are `given` or else from X.

        A column that is in neither is all NaN.
        """
        stated = [column.name for column in self.columns if column.use.is_stated]
        frame = self.align(X) if stated else None
        covariates = {}
        for name in stated:
            coding: Any = self.codings[name]
            values = given[name] if name in given else frame.get(name)  # type: ignore[union-attr]
            if values is None:
                covariates[name] = np.full(len(X), np.nan)
            else:
                covariates[name] = coding.covariate(pd.Series(values, name=name))
        return covariates

    def sweep(self, name: str, points: int = 25) -> tuple[np.ndarray, np.ndarray]:
        """Return values across a column's training range, and their encoded outputs.

        The values are all the levels of a category. Otherwise they are evenly spaced and leave
        out wild values, which would push the rest of a curve into a corner.
        """
        name = find_column(self.codings, name)
        coding = self.codings[name]
        if isinstance(coding, Dropped):
            raise ValueError(f"Column {name!r} was dropped, so it has no effect to show.")
        values = coding.grid(points)
        return values, self.encode_column(name, values)

    def encode_column(self, name: str, values: np.ndarray) -> np.ndarray:
        """Return the outputs for some values of one column, which must not be a dropped one."""
        if not next(column.outputs for column in self.columns if column.name == name):
            return np.zeros((len(values), 0))
        coding: Any = self.codings[name]
        dtype = "category" if isinstance(coding, Category) else None
        encoded = coding.encode(pd.Series(values, name=name, dtype=dtype))
        return np.column_stack(encoded.outputs)

    def to_json(self) -> str:
        """Return plain JSON from which `from_json` rebuilds this encoder exactly."""
        tag_of = {coding_class: tag for tag, coding_class in CODINGS.items()}
        columns = []
        for column, coding in zip(self.columns, self.codings.values(), strict=True):
            heading: dict[str, Any] = {"name": column.name, "note": column.note}
            heading["coding"] = tag_of[type(coding)]
            if column.use != _ONLY_AN_INPUT:
                heading["use"] = asdict(column.use)
            columns.append(heading | asdict(coding))
        saved = {"by_name": self.by_name, "columns": columns, "sep": self.sep, "notes": self.notes}
        return json.dumps(saved, allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Invert `to_json`."""
        try:
            saved = json.loads(text)
            inputs = [_restore(**column) for column in saved.pop("columns")]
            return cls(inputs, **saved)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"The saved description of the columns cannot be read ({error!r}). The file is "
                "damaged or comes from a newer release: upgrade, or fit again."
            ) from error

    def codings_for(self, names: Sequence[str]) -> dict[str, Coding]:
        """Return the coding of each column, among a new table's, that the model uses."""
        if self.by_name:
            training_names = self._training_names(names)
        elif len(names) == len(self._names_in_table):
            training_names = dict(zip(names, self._names_in_table, strict=True))
        else:
            return {}
        codings: dict[str, Coding] = {}
        for name, training_name in training_names.items():
            coding = self.codings[training_name]
            if not isinstance(coding, Dropped):
                codings[name] = coding
        return codings

    def reading(self, others: Mapping[str, Coding]) -> "Encoder":
        """Return an encoder by which a file's `others` are read too, though they are no inputs."""
        if not self.by_name:
            return self
        own = {each.name: each for each in self.inputs}
        inputs = [_Input(name, others[name], note="") for name in others if name not in own]
        inputs += own.values()
        return Encoder(inputs, self.by_name, self.sep)

    def lacking(self, names: Sequence[str]) -> list[str]:
        """Return the columns that the model needs and cannot find among these."""
        present = set(self._training_names(names).values())
        needed = [column.name for column in self.columns if column.is_needed]
        return [name for name in needed if name not in present]

    def levels(self) -> set[str]:
        """Return the levels of all the categories."""
        levels: set[str] = set()
        for coding in self.codings.values():
            if isinstance(coding, Category):
                levels.update(coding.levels)
        return levels

    def align(self, X: pd.DataFrame | np.ndarray) -> pd.DataFrame:
        """Return X with the columns that are needed under their training names."""
        if self.by_name and isinstance(X, pd.DataFrame):
            return self._align_by_name(X)
        return self._align_by_position(X)

    @property
    def inputs(self) -> list[_Input]:
        """What the constructor takes."""
        return [
            _Input(each.name, self.codings[each.name], each.note, each.use) for each in self.columns
        ]

    @property
    def _names_in_table(self) -> list[str]:
        return [column.name for column in self.columns if not column.use.is_apart]

    def _align_by_name(self, X: pd.DataFrame) -> pd.DataFrame:
        frame = as_frame(X)
        names = list(frame.columns)
        absent = self.lacking(names)
        if absent:
            noun = "columns" if len(absent) > 1 else "column"
            raise ValueError(
                f"The table lacks {listed(absent)}, which the model needs. Add or rename the "
                f"{noun}. The table has {listed(names, _MOST_NAMED)}."
            )
        return frame.rename(columns=self._training_names(names))

    def _align_by_position(self, X: pd.DataFrame | np.ndarray) -> pd.DataFrame:
        frame = as_frame(X)
        if frame.shape[1] != len(self._names_in_table):
            raise ValueError(
                f"X has {frame.shape[1]} features, but the model is expecting "
                f"{len(self._names_in_table)} features as input. Pass the training columns, in "
                "order."
            )
        self._refuse_times_for_numbers(X)
        return frame.set_axis(self._names_in_table, axis=1)

    def _refuse_times_for_numbers(self, X: pd.DataFrame | np.ndarray) -> None:
        """Refuse an array of dates or durations if the model was fitted on an array of numbers.

        Nothing says in which unit those numbers were, so any conversion could be wrong.
        """
        if self.by_name or not isinstance(X, np.ndarray) or X.dtype.kind not in "mM":
            return
        used_codings = {type(coding) for coding in self.codings.values()} - {Dropped}
        if used_codings == {Number}:
            raise ValueError(
                f"X holds dates or durations ({X.dtype}), but the model was fitted on plain "
                "numbers. Convert X to numbers in the unit of the training rows, or fit again on "
                "the dates or durations."
            )

    def _training_names(self, names: Sequence[str]) -> dict[str, str]:
        """Return the training column that each of a new table's names stands for, if any."""
        # A column that has one input's exact name never stands in for another: x is not X.
        training_names = {name: name for name in names if name in self.codings}
        spare_names_by_key = defaultdict(list)
        for name in names:
            if name not in training_names:
                spare_names_by_key[name_key(name)].append(name)
        used = [column.name for column in self.columns if column.kind != "dropped"]
        unmatched = [name for name in used if name not in training_names]
        for training_name in unmatched:
            candidates = spare_names_by_key.pop(name_key(training_name), None)
            if candidates:
                training_names[find_column(candidates, training_name)] = training_name
        return training_names


def warn_of_dropped(columns: Iterable[Column], stacklevel: int) -> None:
    """Name any columns that the model does not see, and say why, in one warning."""
    dropped = [f"{column.name!r}: {column.note}" for column in columns]
    if not dropped:
        return
    reasons = dropped[:_MOST_NAMED]
    if len(dropped) > _MOST_NAMED:
        reasons.append(f"and {len(dropped) - _MOST_NAMED:,} more")
    words.warn(
        f"Dropped {words.counted(len(dropped), 'column')} ({'; '.join(reasons)}). To keep an ID or "
        "text as levels, use astype('category').",
        UserWarning,
        stacklevel=stacklevel + 1,
    )


def _drop_ids_of_copied_rows(
    inputs: list[_Input], frame: pd.DataFrame, style: Style, origin: Origin
) -> list[_Input]:
    """Drop an ID that repeats only because its whole row does, as when counts are written out."""
    is_copy = pd.util.hash_pandas_object(frame).duplicated().to_numpy()
    originals = frame[~is_copy]
    if len(originals) <= FEW_LEVELS:
        return inputs
    revised = []
    for each in inputs:
        is_inferred = isinstance(each.coding, Category) and each.use in (Use(), AS_GROUPS)
        if is_inferred and originals[each.name].is_unique:
            coding, note = infer(originals[each.name], style, origin)
            if isinstance(coding, Dropped):
                each = _Input(each.name, coding, note)
        revised.append(each)
    return revised


def check_columns(count: int) -> None:
    """Refuse a table with more inputs than any model takes."""
    if count > MAX_COLUMNS:
        raise ValueError(
            f"The table has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Choose some with "
            "--features."
        )


def _restore(name: str, note: str, coding: str, **fields: Any) -> _Input:
    """Rebuild one saved column. `coding` is the tag of its class, and `fields` are that class's."""
    if fields.get("scaling"):
        fields["scaling"] = Scaling(**fields["scaling"])
    use = Use(**fields.pop("use", {}))
    coding_class = CODINGS[coding]
    return _Input(name, coding_class(**fields), note, use)
