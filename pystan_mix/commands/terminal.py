"""What `fit` prints: a summary of one screen that says each thing once."""

import re
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

from pystan_mix.commands.results import MODEL, REPORT, SUMMARY
from pystan_mix.core.findings import HEADLINES
from pystan_mix.core.posterior import Posterior
from pystan_mix.network.posterior import NetworkPosterior
from pystan_mix.report.canvas import label
from pystan_mix.report.effects import size
from pystan_mix.report.inputs import rows_in_words
from pystan_mix.tables.names import listed
from pystan_mix.tables.uses import NOT_IN_FORMULA
from pystan_mix.verdict.judge import NOT_CALIBRATED
from pystan_mix.words import counted, number, printable, say

# The longest heading is "Probabilities", and a space follows it.
_HEADING_WIDTH = 14
# With its heading, a line is then under 100 characters.
_TEXT_WIDTH = 85
# A terminal has so many lines, unless it has been enlarged.
_SCREEN_LINES = 24
# So many of the most important columns fit on one line.
_MOST_NAMED = 3
# Each dropped column gets a line with its reason, unless there are more than this.
_MOST_DROPPED = 2
# A formula is cut to this many characters, which is three lines.
_LONGEST_FORMULA = 240
_COLUMN_HEADINGS = {
    "number": "Numbers",
    "category": "Categories",
    "date": "Dates",
    "groups": "Groups",
}
_CALIBRATED_IN_WORDS = {True: "Calibrated", False: "NOT calibrated", None: "Not established"}


class Entry(NamedTuple):
    """One item of the summary, which may take several lines."""

    heading: str
    text: str


def print_summary(
    fit: Posterior, summary: dict[str, Any], out: Path, extra: dict[str, str] | None = None
) -> None:
    """Findings are always given whole. Notes follow, in their order, while there is room."""
    entries = _table_entries(fit, summary) + _model_entries(fit, summary)
    entries += [Entry(heading, text) for heading, text in (extra or {}).items()]
    entries += _check_entries(fit, summary)
    notes = _unsaid(summary["notes"], said=" ".join(entry.text for entry in entries))
    for n_shown in range(len(notes), -1, -1):
        note_entries = [Entry("Note", note) for note in notes[:n_shown]]
        time_entry = _time_entry(summary, notes_left_out=len(notes) - n_shown)
        lines = _wrapped([*entries, *note_entries, time_entry])
        if len(lines) < _SCREEN_LINES:
            break
    # This line is never wrapped, so that its path can be copied.
    lines.append(f"{'Report':<{_HEADING_WIDTH}}{out / REPORT}, beside {MODEL} and {SUMMARY}")
    for line in lines:
        say(printable(line))


def _wrapped(entries: list[Entry]) -> list[str]:
    lines = []
    for heading, text in entries:
        lines += textwrap.wrap(
            label(printable(text), 2000),
            _HEADING_WIDTH + _TEXT_WIDTH,
            initial_indent=heading.ljust(_HEADING_WIDTH),
            subsequent_indent=" " * _HEADING_WIDTH,
            break_on_hyphens=False,  # That would split a flag that is to be pasted.
        )
    return lines


def _unsaid(notes: list[str], said: str) -> list[str]:
    """Return the notes without the sentences that have been said."""
    unsaid = []
    for note in notes:
        sentences = re.split(r"(?<=\.) ", note)
        new_sentences = [sentence for sentence in sentences if sentence not in said]
        if new_sentences:
            unsaid.append(" ".join(new_sentences))
    return unsaid


def _short(name: str) -> str:
    return label(printable(name), 40)


def _on_one_line(names: list[str]) -> str:
    """List as many of the names as fit, and count the rest."""
    for n_shown in range(min(len(names), _TEXT_WIDTH), 0, -1):
        line = ", ".join(_short(name) for name in names[:n_shown])
        if n_shown < len(names):
            line += f", and {len(names) - n_shown:,} more"
        if len(line) <= _TEXT_WIDTH:
            break
    return line


def _table_entries(fit: Posterior, summary: dict[str, Any]) -> list[Entry]:
    """Say what was fitted to which rows, and how the columns were read."""
    rows = f"{summary['rows_used']:,} used"
    if summary["rows_without_target"]:
        rows += f"; {summary['rows_without_target']:,} without a target left out"
    entries = [Entry("Model", f"{fit.title} for {summary['target']}")]
    if summary["formula"]:
        entries.append(Entry("Formula", label(summary["formula"], _LONGEST_FORMULA)))
    entries.append(Entry("Rows", rows))
    entries += [Entry(heading, text) for heading, text in rows_in_words(fit).items()]

    for kind, heading in _COLUMN_HEADINGS.items():
        names = _columns_read_as(kind, summary)
        if names:
            entries.append(Entry(heading, _on_one_line(names)))
    logged = [column.name for column in fit.encoder.columns if column.logarithmic]
    if logged:
        entries.append(Entry("Log scale", f"{listed(logged)}, for spanning many powers of ten"))
    unused = [name for name, note in summary["column_notes"].items() if note == NOT_IN_FORMULA]
    if unused:
        entries.append(Entry("In no term", _on_one_line(unused)))
    dropped = [name for name in _columns_read_as("dropped", summary) if name not in unused]
    if len(dropped) > _MOST_DROPPED:
        entries.append(Entry("Dropped", _on_one_line(dropped)))
    else:
        for name in dropped:
            entries.append(Entry("Dropped", f"{name}: {summary['column_notes'][name]}"))
    return entries


def _columns_read_as(kind: str, summary: dict[str, Any]) -> list[str]:
    return [name for name, read_as in summary["columns"].items() if read_as == kind]


def _model_entries(fit: Posterior, summary: dict[str, Any]) -> list[Entry]:
    """Name the family, unless it is simply the default, and the sampler."""
    entries = []
    family = fit.family.label
    if fit.family.name != fit.job.settings.get("family", "normal"):
        entries.append(Entry("Family", f"{family}, chosen from the data"))
    elif family != "normal":
        entries.append(Entry("Family", family))
    # The network's reason is all about ρ, which matters only to those who asked for the coupling.
    reason = "" if isinstance(fit, NetworkPosterior) else summary["sampler_reason"]
    entries.append(Entry("Sampler", f"{summary['sampler']}. {reason}"))
    return entries


def _check_entries(fit: Posterior, summary: dict[str, Any]) -> list[Entry]:
    """Give the checks, what matters most, the verdict and its findings."""
    calibration_heading = "Probabilities" if fit.job.labels else "Intervals"
    entries = [
        Entry("Convergence", summary["convergence"]),
        Entry(calibration_heading, _calibration_text(summary)),
    ]
    if "audit" in summary and fit.job.settings["sampler"] in ("gibbs", "mala"):
        theory = f"Log-concavity: {summary['audit']}. {summary['audit_caution']}"
        entries.append(Entry("Theory", theory))
    most_important = list(summary["importance"].items())[:_MOST_NAMED]
    if most_important:
        named = [f"{_short(name)} ({size(figures['mean'])})" for name, figures in most_important]
        entries.append(Entry("Matters most", ", ".join(named)))
    verdict = summary["verdict"]
    entries.append(Entry("Verdict", f"{verdict.upper()}. {HEADLINES[verdict]}"))
    for finding in summary["findings"]:
        entries.append(Entry("Problem", f"{finding['cause']} {finding['cure']}"))
    return entries


def _calibration_text(summary: dict[str, Any]) -> str:
    findings = summary["findings"]
    # Some findings overrule the overall check, which they may have passed.
    for finding in findings:
        if finding["code"] in NOT_CALIBRATED:
            return f"Calibrated? {NOT_CALIBRATED[finding['code']]}."
    # A finding that quotes the figures says them further down.
    causes = " ".join(finding["cause"] for finding in findings)
    figures = _unsaid([summary["calibration"]], said=causes)
    return ": ".join([_CALIBRATED_IN_WORDS[summary["calibrated"]], *figures])


def _time_entry(summary: dict[str, Any], notes_left_out: int) -> Entry:
    text = f"{number(summary['seconds'])} s ({number(summary['fit_seconds'])} s to fit)"
    if notes_left_out:
        text += f"; {counted(notes_left_out, 'further note')} in {SUMMARY}"
    return Entry("Time", text)
