"""The pieces that a report is made of, and the page that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import jinja2

from pystan_mix.core.findings import HEADLINES, Diagnosis
from pystan_mix.report.privacy import LabelMask

Status = Literal["good", "bad", "unknown", "plain"]
_TOPICS = ("The predictions", "The effects", "The computation")  # in the order of their cards


@dataclass(frozen=True)
class Verdict:
    """A question and its answer, for the top of the page.

    Attributes:
        question: What a reader wants to know.
        status: Sets the colour of the card.
        answer: The answer, in a few words.
        detail: The evidence, in a sentence or two.
        decisive: Whether the predictions hang on it. If not, it stays in its section.
        overruled: The answer to give instead if the diagnosis has a finding, by the finding's code.
        topic: What it is about, which stands above the question.
    """

    question: str
    status: Status
    answer: str
    detail: str
    decisive: bool = True
    overruled: Mapping[str, str] = field(default_factory=dict)
    topic: str = "The computation"


@dataclass(frozen=True)
class Bullets:
    """A list under a heading. The page leaves it out if it has no items."""

    heading: str
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    """Rows of text under a header, with an optional note beneath."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


@dataclass(frozen=True)
class Beside:
    """Tables that share a line, if the screen is wide enough."""

    tables: Sequence[Table]


@dataclass(frozen=True)
class Picture:
    """An image. `address` is a data: URI, or is empty if the caption says why there is none."""

    caption: str
    address: str


@dataclass(frozen=True)
class Gallery:
    """Pictures that are laid out together."""

    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Code:
    """Text that can be pasted into a program."""

    text: str


# A string is a paragraph.
Block = str | Code | Bullets | Table | Beside | Gallery


@dataclass(frozen=True)
class Section:
    """Evidence under a title. Its verdict is shown at the top of the page."""

    title: str
    blocks: Sequence[Block]
    verdict: Verdict | None = None


def status_of(passed: bool | None) -> Status:
    """Return the status of a check, where None means that it could not tell."""
    if passed is None:
        return "unknown"
    return "good" if passed else "bad"


def converged_verdict(question: str, converged: bool, detail: str) -> Verdict:
    """Return the card that answers a question about convergence."""
    answer = "Yes, converged" if converged else "No, not converged"
    return Verdict(question, status_of(converged), answer, detail)


def _agreeing(verdict: Verdict, diagnosis: Diagnosis) -> Verdict:
    """Return the card so that it is neither kinder nor harsher than the findings."""
    for finding in diagnosis.findings:
        answer = verdict.overruled.get(finding.code)
        if answer:
            status: Status = "bad" if finding.level == "bad" else "unknown"
            return replace(verdict, status=status, answer=answer)
    # A check can fail without making the whole fit bad, as when only the chains disagree.
    if verdict.status == "bad" and diagnosis.verdict != "bad":
        return replace(verdict, status="unknown")
    return verdict


def render(
    title: str,
    subtitle: str,
    diagnosis: Diagnosis,
    sections: Sequence[Section],
    appendix: Sequence[Section],
    mask: LabelMask,
) -> str:
    """Return the page. Every string is masked, and then escaped, so users' text stays text."""

    def masked(value: object) -> object:
        is_rendered = hasattr(value, "__html__")  # A macro's output has been through here already.
        return mask.text(value) if isinstance(value, str) and not is_rendered else value

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pystan_mix.report", "."),
        autoescape=True,
        finalize=masked,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # The template tells the kinds of block apart by their classes' names.
    environment.filters["kind"] = lambda block: type(block).__name__
    cards = [section.verdict for section in (*sections, *appendix) if section.verdict]
    cards.sort(key=lambda card: _TOPICS.index(card.topic))
    return environment.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        headline=(diagnosis.verdict, HEADLINES[diagnosis.verdict]),
        verdicts=[_agreeing(card, diagnosis) for card in cards if card.decisive],
        problems=[str(finding) for finding in diagnosis.findings],
        sections=sections,
        appendix=appendix,
    )
