"""Stata, SPSS and SAS files, whose columns hold codes, with labels and formats beside them."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from .cells import Cells
from .codings import Category, Coding, Number, Unscaled
from .encoder import Encoder
from .layout import check_width
from .names import find_column, fold, split_names, tidy, unique_names
from .options import TableOptions
from .origin import Origin
from .quantities import EXACT_WHOLE_NUMBERS, is_among
from .stored_times import stored_times
from .value_labels import (
    ValueLabels,
    code_text,
    is_non_answer,
    names_categories,
    off_the_scale,
    telling_labels,
)


class _Format(NamedTuple):
    """One kind of file."""

    signature: bytes  # The file's first bytes match this pattern.
    program: str
    reader: str  # It names pyreadstat's function for such a file.


_FORMATS = (
    _Format(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "Stata", "read_dta"),
    _Format(rb"\$FL[23]@", "SPSS", "read_sav"),
    _Format(rb"\0{12}\xc2\xea\x81\x60", "SAS", "read_sas7bdat"),
    _Format(rb"HEADER RECORD\*{7}LIB", "SAS", "read_xport"),
)


class _Contents(NamedTuple):
    """A file as pyreadstat gives it. `labels` has each column's value labels, by its name."""

    frame: pd.DataFrame
    metadata: Any
    labels: Mapping[str, Mapping[Any, str]]


@dataclass(frozen=True, eq=False)
class _Variable:
    """One column as its file stores it."""

    values: pd.Series
    labels: Mapping[Any, str]
    program: str
    shown_as: str  # Only this display format tells a date from a number.
    ordinal: bool

    @cached_property
    def codes(self) -> list[Any]:
        """The distinct values, sorted."""
        return sorted(code for code in self.values.dropna().unique().tolist() if code != "")

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind == "O"


def statistical_table(
    path: Path, signature: bytes, options: TableOptions, trained: Encoder | None, origin: Origin
) -> pa.Table | None:
    """Read the file whole, or return None if it is of none of these kinds.

    `origin` gains the value labels.
    """
    file_format = _format_of(signature)
    if file_format is None:
        return None
    variables = _read_variables(path, file_format, options)
    names = list(variables)
    known = trained.codings_for(names) if trained else {}
    categorical = {find_column(names, name) for name in split_names(options.categorical, names)}
    columns = {}
    for name, variable in variables.items():
        coding = known.get(name)
        if variable.labels and _is_category(variable, coding, asked=name in categorical):
            labels = _level_names(variable, coding)
            columns[name] = _as_levels(variable, labels)
        else:
            labels = ValueLabels.of(variable.labels, codes=variable.labels.keys(), ordinal=False)
            columns[name] = _as_values(variable, coding, for_model=trained is not None)
        if labels.names:
            origin.value_labels[name] = labels
    return pa.table(columns)


def _format_of(signature: bytes) -> _Format | None:
    for file_format in _FORMATS:
        if re.match(file_format.signature, signature):
            return file_format
    return None


def _read_contents(path: Path, file_format: _Format, encoding: str | None) -> _Contents:
    import pyreadstat

    if encoding:
        # pyreadstat decodes with iconv, which knows Python's own name for an encoding, but not all
        # of its aliases.
        encoding = codecs.lookup(encoding).name.replace("_", "-")
    read = getattr(pyreadstat, file_format.reader)
    try:
        # pyreadstat's own conversion wraps durations at 24 hours, and knows only some formats.
        frame, metadata = read(str(path), encoding=encoding, disable_datetime_conversion=True)
        labels = metadata.variable_value_labels
        catalog = _sas_catalog(path) if file_format.reader == "read_sas7bdat" else None
        if catalog is not None:
            _, catalog_metadata = pyreadstat.read_sas7bcat(str(catalog), encoding=encoding)
            labels = {
                name: catalog_metadata.value_labels.get(label_set, {})
                for name, label_set in metadata.variable_to_label.items()
            }
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        if isinstance(error, UnicodeError) or "encoding" in str(error):
            raise ValueError(
                f"The text in {path} cannot be decoded ({error}). Name its encoding with "
                "--encoding, such as cp1252."
            ) from error
        raise ValueError(
            f"{path} is not a whole {file_format.program} file ({error}). Save it again, or as CSV."
        ) from error
    return _Contents(frame, metadata, labels)


def _sas_catalog(path: Path) -> Path | None:
    """Find the file beside a SAS data set in which SAS keeps its value labels."""
    for catalog in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if catalog.is_file():
            return catalog
    return None


def _read_variables(
    path: Path, file_format: _Format, options: TableOptions
) -> dict[str, _Variable]:
    frame, metadata, labels_by_column = _read_contents(path, file_format, options.encoding)
    check_width(frame.shape[1])
    names = unique_names(map(tidy, frame.columns))
    variables = {}
    for name, stored_name in zip(names, frame.columns, strict=True):
        is_text = metadata.readstat_variable_types[stored_name] == "string"
        # pyreadstat gives whole numbers with gaps as objects.
        values = frame[stored_name] if is_text else frame[stored_name].astype(float)
        labels = telling_labels(labels_by_column.get(stored_name, {}), of_text=is_text)
        variables[name] = _Variable(
            values=_without_missing(values, labels, options),
            labels=labels,
            program=file_format.program,
            shown_as=metadata.original_variable_types.get(stored_name) or "",
            ordinal=metadata.variable_measure.get(stored_name) == "ordinal",
        )
    return variables


def _without_missing(
    values: pd.Series, labels: Mapping[Any, str], options: TableOptions
) -> pd.Series:
    """Blank the cells that `--missing` names, by their code or by its label."""
    if not options.missing:
        return values
    marks = {fold(mark) for mark in options.missing}
    by_label = values.isin([code for code, label in labels.items() if fold(label) in marks])
    if values.dtype.kind == "O":
        by_code = Cells.of(values).map(lambda cell: fold(cell) in marks)
        return values.mask(by_label | by_code)
    # Stata's usual floats are single, and arrive widened: -99.9 as -99.9000015.
    numbers = values.to_numpy()
    with np.errstate(over="ignore"):
        singles = numbers.astype(np.float32)
    stored = singles if np.array_equal(singles, numbers, equal_nan=True) else numbers
    by_code = is_among(stored, options.missing, options.decimal)
    return values.mask(by_label | by_code)


def _is_category(variable: _Variable, known: Coding | None, *, asked: bool) -> bool:
    """Tell whether a column with labels is a category. A model that knows it has the last word."""
    if known is not None:
        return isinstance(known, Category)
    return asked or names_categories(variable.labels, variable.codes)


def _level_names(variable: _Variable, known: Coding | None) -> ValueLabels:
    """Name every code. A model may know one by its bare label, or by the code itself."""
    codes = {*variable.codes, *variable.labels}
    from_file = ValueLabels.of(variable.labels, codes, ordinal=variable.ordinal)
    if not isinstance(known, Category):
        return from_file
    names = {}
    for code in sorted(codes):
        text = code_text(code)
        distinct_name = from_file.names[text]
        bare_label = variable.labels.get(code, text)
        known_names = [name for name in (distinct_name, bare_label, text) if name in known.levels]
        names[text] = known_names[0] if known_names else distinct_name
    return ValueLabels(names, from_file.ordinal)


def _as_levels(variable: _Variable, labels: ValueLabels) -> pa.Array:
    """Return the column with each code replaced by its name."""
    names = {code: labels.names[code_text(code)] for code in variable.codes}
    levels = variable.values.map(names).astype(object)
    return pa.array(levels, pa.large_string(), from_pandas=True).dictionary_encode()


def _as_values(variable: _Variable, known: Coding | None, *, for_model: bool) -> pa.Array:
    """Return text, numbers, dates or durations.

    A code that cannot be one of these becomes stray text: an error, but only if the column is used.
    """
    if variable.is_text:
        return pa.array(variable.values, pa.large_string(), from_pandas=True)
    numbers = variable.values.to_numpy()
    stray_text = _labels_of_gaps(variable, for_model=for_model)

    # A column that the model takes for plain numbers stays so, whatever its format.
    times = None
    if type(known) not in (Number, Unscaled):
        times = stored_times(numbers, variable.program, variable.shown_as)
    if times is None:
        values = pd.Series(numbers)
        if _are_whole(values.dropna()):
            values = values.astype("Int64")  # As a level, 2 must not be spelt 2.0.
    else:
        values = pd.Series(times)
        out_of_range = np.unique(numbers[np.isnat(times) & ~np.isnan(numbers)])
        for code in out_of_range.tolist():
            stray_text.setdefault(code, code_text(code))

    is_stray = variable.values.isin(stray_text).to_numpy()
    if not is_stray.any():
        return pa.array(values, from_pandas=True)
    text = Cells.of(values.mask(is_stray)).text.to_numpy(zero_copy_only=False)
    text[is_stray] = [stray_text[code] for code in numbers[is_stray]]
    return pa.array(text, pa.large_string())


def _labels_of_gaps(variable: _Variable, *, for_model: bool) -> dict[Any, str]:
    """Return the label of each code that seems to mark a gap among numbers."""
    labels = variable.labels
    of_gaps = {code: label for code, label in labels.items() if is_non_answer(label)}
    # The few new rows that a model is given do not show the scale.
    if labels and not for_model:
        for code in off_the_scale(labels, variable.codes):
            of_gaps[code] = labels[code]
    return of_gaps


def _are_whole(numbers: pd.Series) -> bool:
    return bool(((numbers % 1 == 0) & (numbers.abs() < EXACT_WHOLE_NUMBERS)).all())
