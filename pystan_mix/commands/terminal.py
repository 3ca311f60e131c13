"""What the commands print: tables, and a summary of one screen that says each thing once."""

import re
import sys
import textwrap
from pathlib import Path
from typing import Any

import pandas as pd

from pystan_mix.commands.results import MODEL, REPORT, SUMMARY
from pystan_mix.core.findings import HEADLINES
from pystan_mix.core.posterior import Posterior
from pystan_mix.network.posterior import NetworkPosterior
from pystan_mix.report.canvas import label
from pystan_mix.report.effects import size
from pystan_mix.report.inputs import rows_in_words
from pystan_mix.tables.names import listed
from pystan_mix.verdict.judge import NOT_CALIBRATED
from pystan_mix.words import counted, number, printable, say

Entry = tuple[str, str]  # a heading and its text
_HEADING, _WIDTH, _SCREEN = 14, 85, 24
_MOST_NAMED, _MOST_DROPPED = 3, 2


def print_summary(
    fit: Posterior, summary: dict[str, Any], out: Path, extra: dict[str, str] | None = None
) -> None:
    """Findings are always given whole. Notes follow, in their order, while there is room."""
    entries = [*_table(fit, summary), *_model(fit, summary), *(extra or {}).items()]
    entries += _checks(fit, summary)
    notes = _unsaid(summary["notes"], " ".join(text for _, text in entries))
    time = f"{number(summary['seconds'])} s ({number(summary['fit_seconds'])} s to fit)"
    for shown in range(len(notes), -1, -1):
        rest = len(notes) - shown
        more = f"; {counted(rest, 'further note')} in {SUMMARY}" * bool(rest)
        whole = [*entries, *(("Note", note) for note in notes[:shown]), ("Time", time + more)]
        if len(lines := [line for entry in whole for line in _lines(*entry)]) < _SCREEN:
            break
    lines.append(f"{'Report':<{_HEADING}}{out / REPORT}, beside {MODEL} and {SUMMARY}")
    for line in lines:
        say(printable(line))


def print_table(table: pd.DataFrame) -> None:
    """Print CSV. A file or a program gets the cells as they are, and a terminal no control code."""
    if sys.stdout.isatty():
        table = table.map(_printable_cell).rename(columns=_printable_cell)
    table.to_csv(sys.stdout, index=False)


def _printable_cell(cell: Any) -> Any:
    return printable(cell) if isinstance(cell, str) else cell


def _lines(heading: str, text: str) -> list[str]:
    return textwrap.wrap(
        label(printable(text), 2000),
        _HEADING + _WIDTH,
        initial_indent=heading.ljust(_HEADING),
        subsequent_indent=" " * _HEADING,
        break_on_hyphens=False,  # which would split a flag that is to be pasted
    )


def _unsaid(notes: list[str], said: str) -> list[str]:
    """Return the notes without the sentences that have been said."""
    each = ([one for one in re.split(r"(?<=\.) ", note) if one not in said] for note in notes)
    return [" ".join(sentences) for sentences in each if sentences]


def _short(name: str) -> str:
    return label(printable(name), 40)


def _on_one_line(names: list[str]) -> str:
    for shown in range(min(len(names), _WIDTH), 0, -1):
        more = f", and {len(names) - shown:,} more" * (shown < len(names))
        if len(line := ", ".join(_short(name) for name in names[:shown]) + more) <= _WIDTH:
            break
    return line


def _table(fit: Posterior, summary: dict[str, Any]) -> list[Entry]:
    rows = f"{summary['rows_used']:,} used"
    if summary["rows_without_target"]:
        rows += f"; {summary['rows_without_target']:,} without a target left out"

    def read_as(kind: str) -> list[str]:
        return [name for name, read in summary["columns"].items() if read == kind]

    dropped = read_as("dropped")
    reasons = [f"{name}: {summary['column_notes'][name]}" for name in dropped]
    lists = {
        "Numbers": read_as("number"),
        "Categories": read_as("category"),
        "Dates": read_as("date"),
    }
    logged = [column.name for column in fit.encoder.columns if column.logarithmic]
    return [
        ("Model", f"{fit.title} for {summary['target']}"),
        ("Rows", rows),
        *rows_in_words(fit).items(),
        *((heading, _on_one_line(names)) for heading, names in lists.items() if names),
        *[("Log scale", f"{listed(logged)}, for spanning many powers of ten")] * bool(logged),
        *(
            ("Dropped", text)
            for text in (reasons if len(dropped) <= _MOST_DROPPED else [_on_one_line(dropped)])
        ),
    ]


def _model(fit: Posterior, summary: dict[str, Any]) -> list[Entry]:
    # The network's reason is all about ρ, which matters only to those who asked for the coupling.
    reason = "" if isinstance(fit, NetworkPosterior) else summary["sampler_reason"]
    asked = fit.job.settings.get("family", "normal")
    family = fit.family.name + ", chosen from the data" * (asked != fit.family.name)
    return [
        *[("Family", family)] * (family != "normal"),
        ("Sampler", f"{summary['sampler']}. {reason}"),
    ]


def _checks(fit: Posterior, summary: dict[str, Any]) -> list[Entry]:
    findings = summary["findings"]
    overall = {True: "Calibrated", False: "NOT calibrated", None: "Not established"}
    doubts = (NOT_CALIBRATED[each["code"]] for each in findings if each["code"] in NOT_CALIBRATED)
    doubt = next(doubts, "")
    answer = f"Calibrated? {doubt}." if doubt else overall[summary["calibrated"]]
    # A finding that quotes the figures says them further down.
    figures = _unsaid([summary["calibration"]], " ".join(each["cause"] for each in findings))
    entries = [
        ("Convergence", summary["convergence"]),
        (
            "Probabilities" if fit.job.labels else "Intervals",
            answer if doubt else ": ".join([answer, *figures]),
        ),
    ]
    if "audit" in summary and fit.job.settings["sampler"] in ("gibbs", "mala"):
        entries.append(("Theory", f"Log-concavity: {summary['audit']}. {summary['audit_caution']}"))
    top = [f"{_short(name)} ({size(each['mean'])})" for name, each in summary["importance"].items()]
    return [
        *entries,
        *[("Matters most", ", ".join(top[:_MOST_NAMED]))] * bool(top),
        ("Verdict", f"{summary['verdict'].upper()}. {HEADLINES[summary['verdict']]}"),
        *(("Problem", f"{each['cause']} {each['cure']}") for each in findings),
    ]
