"""The section on how each input was read."""

from collections.abc import Sequence

from pystan_mix.core.posterior import Posterior
from pystan_mix.report.canvas import label
from pystan_mix.report.page import Section, Table
from pystan_mix.tables import Column
from pystan_mix.words import counted

_MOST_COLUMNS_LISTED = 300  # which keeps the file small
_WEIGHTS = {
    "counts": "counts, so each line stands for that many rows",
    "sampling": "sampling weights, so only their ratios matter and effects have robust intervals",
}


def rows_in_words(fit: Posterior) -> dict[str, str]:
    """Return, by heading, how the rows' censoring and weights were taken. Either may be absent."""
    found = {}
    lower, upper = fit.rows_censored["lower"], fit.rows_censored["upper"]
    bounds = [
        f"in {counted(count, 'row')} y is taken for {bound} bound"
        for count, bound in ((lower, "a lower"), (upper, "an upper"))
        if count
    ]
    if bounds:
        found["Censored"] = f"{(lower + upper) / fit.rows_used:.0%}: {', and '.join(bounds)}"
    if weighting := fit.observations.weighting:
        found["Weights"] = _WEIGHTS[weighting]
    return found


def columns_section(
    columns: Sequence[Column], rows_used: int, rows_dropped: int, notes: Sequence[str] = ()
) -> Section:
    text = " ".join([f"{rows_used:,} rows were used.", *(label(note, 400) for note in notes)])
    if rows_dropped:
        text += f" Another {rows_dropped:,} had no value of the target, and were left out."
    if len(columns) > _MOST_COLUMNS_LISTED:
        text += f" Of {len(columns):,} columns, the first {_MOST_COLUMNS_LISTED} are listed."
    rows = [
        (label(column.name, 200), column.kind, label(column.note, 400))
        for column in columns[:_MOST_COLUMNS_LISTED]
    ]
    return Section("How each column was read", [text, Table(("Column", "Read as", "Detail"), rows)])
