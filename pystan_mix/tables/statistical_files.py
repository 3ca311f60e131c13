"""Stata, SPSS and SAS files, whose columns hold codes, with labels and formats beside them."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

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

# How each kind of file begins, and pyreadstat's function for it.
_KINDS = (
    (rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "Stata", "read_dta"),
    (rb"\$FL[23]@", "SPSS", "read_sav"),
    (rb"\0{12}\xc2\xea\x81\x60", "SAS", "read_sas7bdat"),
    (rb"HEADER RECORD\*{7}LIB", "SAS", "read_xport"),
)


@dataclass(frozen=True, eq=False)
class _Variable:
    """One column as its file stores it."""

    values: pd.Series
    labels: Mapping[Any, str]
    program: str
    shown_as: str  # its display format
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
    kinds = (kind for start, *kind in _KINDS if re.match(start, signature))
    if not (kind := next(kinds, None)):
        return None
    program, function = kind
    variables = _read_variables(path, program, function, options)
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
            labels = ValueLabels.of(variable.labels, variable.labels, ordinal=False)
            columns[name] = _as_values(variable, coding, for_model=trained is not None)
        if labels.names:
            origin.value_labels[name] = labels
    return pa.table(columns)


def _read_variables(
    path: Path, program: str, function: str, options: TableOptions
) -> dict[str, _Variable]:
    import pyreadstat

    # iconv knows Python's own name for an encoding, but not all of its aliases.
    encoding = options.encoding and codecs.lookup(options.encoding).name.replace("_", "-")
    catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    try:
        # pyreadstat's own conversion wraps durations at 24 hours, and knows only some formats.
        read = getattr(pyreadstat, function)
        frame, about = read(str(path), encoding=encoding, disable_datetime_conversion=True)
        labels = about.variable_value_labels
        if function == "read_sas7bdat" and (catalog := next(filter(Path.is_file, catalogs), None)):
            formats = pyreadstat.read_sas7bcat(str(catalog), encoding=encoding)[1].value_labels
            labels = {name: formats.get(used, {}) for name, used in about.variable_to_label.items()}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        if isinstance(error, UnicodeError) or "encoding" in str(error):
            raise ValueError(
                f"The text in {path} cannot be decoded ({error}). Name its encoding with "
                "--encoding, such as cp1252."
            ) from error
        raise ValueError(
            f"{path} is not a whole {program} file ({error}). Save it again, or as CSV."
        ) from error
    check_width(frame.shape[1])
    variables = {}
    for name, own in zip(unique_names(map(tidy, frame.columns)), frame.columns, strict=True):
        is_text = about.readstat_variable_types[own] == "string"
        # pyreadstat gives whole numbers with gaps as objects.
        values = frame[own] if is_text else frame[own].astype(float)
        own_labels = telling_labels(labels.get(own, {}), of_text=is_text)
        variables[name] = _Variable(
            values=_without_missing(values, own_labels, options),
            labels=own_labels,
            program=program,
            shown_as=about.original_variable_types.get(own) or "",
            ordinal=about.variable_measure.get(own) == "ordinal",
        )
    return variables


def _without_missing(
    values: pd.Series, labels: Mapping[Any, str], options: TableOptions
) -> pd.Series:
    """Blank the cells that `--missing` names, by their code or by its label."""
    if not options.missing:
        return values
    marks = {fold(mark) for mark in options.missing}
    missing = values.isin([code for code, label in labels.items() if fold(label) in marks])
    if values.dtype.kind == "O":
        return values.mask(missing | Cells.of(values).map(lambda cell: fold(cell) in marks))
    # Stata's usual floats are single, and arrive widened: -99.9 as -99.9000015.
    numbers = values.to_numpy()
    with np.errstate(over="ignore"):
        singles = numbers.astype(np.float32)
    stored = singles if np.array_equal(singles, numbers, equal_nan=True) else numbers
    return values.mask(missing | is_among(stored, options.missing, options.decimal))


def _is_category(variable: _Variable, known: Coding | None, *, asked: bool) -> bool:
    if known is not None:
        return isinstance(known, Category)
    return asked or names_categories(variable.labels, variable.codes)


def _level_names(variable: _Variable, known: Coding | None) -> ValueLabels:
    """Name every code. A model may know one by its bare label, or by the code itself."""
    codes = {*variable.codes, *variable.labels}
    found = ValueLabels.of(variable.labels, codes, ordinal=variable.ordinal)
    if not isinstance(known, Category):
        return found
    names = {}
    for code in sorted(codes):
        text = code_text(code)
        choices = [found.names[text], variable.labels.get(code, text), text]
        names[text] = next((name for name in choices if name in known.levels), choices[0])
    return ValueLabels(names, found.ordinal)


def _as_levels(variable: _Variable, labels: ValueLabels) -> pa.Array:
    names = {code: labels.names[code_text(code)] for code in variable.codes}
    levels = variable.values.map(names).astype(object)
    return pa.array(levels, pa.large_string(), from_pandas=True).dictionary_encode()


def _as_values(variable: _Variable, known: Coding | None, *, for_model: bool) -> pa.Array:
    """Return text, numbers, dates or durations.

    A code that cannot be one of these becomes stray text: an error, but only if the column is used.
    """
    if variable.is_text:
        return pa.array(variable.values, pa.large_string(), from_pandas=True)
    numbers, labels = variable.values.to_numpy(), variable.labels
    strays = {code: label for code, label in labels.items() if is_non_answer(label)}
    if labels and not for_model:  # a few new rows do not show the scale
        strays |= {code: labels[code] for code in off_the_scale(labels, variable.codes)}
    times = None
    if type(known) not in (Number, Unscaled):
        times = stored_times(numbers, variable.program, variable.shown_as)
    if times is not None:
        out_of_range = np.unique(numbers[np.isnat(times) & ~np.isnan(numbers)])
        strays = {code: code_text(code) for code in out_of_range.tolist()} | strays
    values = pd.Series(numbers if times is None else times)
    if times is None and _are_whole(values.dropna()):
        values = values.astype("Int64")  # so that as a level, 2 is not spelt 2.0
    is_stray = variable.values.isin(strays).to_numpy()
    if not is_stray.any():
        return pa.array(values, from_pandas=True)
    text = Cells.of(values.mask(is_stray)).text.to_numpy(zero_copy_only=False)
    text[is_stray] = [strays[code] for code in numbers[is_stray]]
    return pa.array(text, pa.large_string())


def _are_whole(numbers: pd.Series) -> bool:
    return bool(((numbers % 1 == 0) & (numbers.abs() < EXACT_WHOLE_NUMBERS)).all())
