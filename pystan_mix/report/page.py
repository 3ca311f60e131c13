"""The pieces that a report is made of, and the page that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import jinja2

from pystan_mix.core.findings import HEADLINES, Diagnosis

Status = Literal["good", "bad", "unknown"]


@dataclass(frozen=True)
class Verdict:
    """A question and its answer, for the top of the page."""

    question: str
    status: Status
    answer: str
    detail: str
    decisive: bool = True  # if not, the predictions do not hang on it, and it stays in its section
    overruled: Mapping[str, str] = field(default_factory=dict)  # the answer beside a finding's code


@dataclass(frozen=True)
class Bullets:
    heading: str
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


@dataclass(frozen=True)
class Beside:
    """Tables that share a line, if the screen is wide enough."""

    tables: Sequence[Table]


@dataclass(frozen=True)
class Picture:
    caption: str
    address: str  # a data: URI, or empty if the caption says why there is no picture


@dataclass(frozen=True)
class Gallery:
    pictures: Sequence[Picture]


Block = str | Bullets | Table | Beside | Gallery  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    """Evidence under a title. Its verdict is shown at the top of the page."""

    title: str
    blocks: Sequence[Block]
    verdict: Verdict | None = None


def status_of(passed: bool | None) -> Status:
    return "unknown" if passed is None else "good" if passed else "bad"


def converged_verdict(question: str, converged: bool, detail: str) -> Verdict:
    answer = "Yes, converged" if converged else "No, not converged"
    return Verdict(question, status_of(converged), answer, detail)


def _agreeing(verdict: Verdict, diagnosis: Diagnosis) -> Verdict:
    """Return the card so that it is neither kinder nor harsher than the findings."""
    for finding in diagnosis.findings:
        if answer := verdict.overruled.get(finding.code):
            status: Status = "bad" if finding.level == "bad" else "unknown"
            return replace(verdict, status=status, answer=answer)
    if verdict.status == "bad" and diagnosis.verdict != "bad":  # as when only the chains disagree
        return replace(verdict, status="unknown")
    return verdict


def render(
    title: str,
    subtitle: str,
    diagnosis: Diagnosis,
    sections: Sequence[Section],
    appendix: Sequence[Section],
) -> str:
    """Return the page. Every string is escaped, so users' text stays text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pystan_mix.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    cards = [each.verdict for each in (*sections, *appendix) if each.verdict]
    return environment.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        headline=(diagnosis.verdict, HEADLINES[diagnosis.verdict]),
        verdicts=[_agreeing(card, diagnosis) for card in cards if card.decisive],
        problems=[*map(str, diagnosis.findings)],
        sections=sections,
        appendix=appendix,
    )
