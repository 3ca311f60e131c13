"""The pieces that a report is made of, and the page that they make."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import jinja2

Status = Literal["good", "bad", "unknown"]


@dataclass(frozen=True)
class Verdict:
    """A question and its answer, for the top of the page."""

    question: str
    status: Status
    answer: str
    detail: str
    decisive: bool = True  # whether the predictions' trustworthiness hangs on it


@dataclass(frozen=True)
class Bullets:
    heading: str
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Picture:
    caption: str
    address: str  # a data: URI, or empty if the caption says why there is no picture


@dataclass(frozen=True)
class Gallery:
    pictures: Sequence[Picture]


Block = str | Bullets | Table | Gallery  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    """Evidence under a title. Its verdict and its problems are shown at the top of the page."""

    title: str
    blocks: Sequence[Block]
    verdict: Verdict | None = None
    problems: Sequence[str] = ()


def status_of(passed: bool | None) -> Status:
    return "unknown" if passed is None else "good" if passed else "bad"


def converged_verdict(question: str, converged: bool, detail: str) -> Verdict:
    answer = "Yes, converged" if converged else "No, not converged"
    return Verdict(question, status_of(converged), answer, detail)


def headline(verdicts: Sequence[Verdict]) -> tuple[Status, str]:
    """Return the one sentence that a reader in a hurry takes away."""
    statuses = {verdict.status for verdict in verdicts if verdict.decisive}
    if "bad" in statuses:
        return "bad", "Do not rely on this fit as it stands."
    if "unknown" in statuses:
        return "unknown", "Use this fit with care: not everything could be checked."
    return "good", "This fit passed its checks, for new rows like those it was given."


def render(title: str, subtitle: str, sections: Sequence[Section]) -> str:
    """Return the page. Every string is escaped, so users' text stays text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pystan_mix.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    verdicts = sorted(
        (section.verdict for section in sections if section.verdict),
        key=lambda verdict: not verdict.decisive,
    )
    return environment.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        headline=headline(verdicts),
        verdicts=verdicts,
        problems=[problem for section in sections for problem in section.problems],
        sections=sections,
    )
