"""What the checks found: each thing to act on, and the verdict that follows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from html import escape
from typing import Literal

from pystan_mix.words import format_ess, format_rhat, printable

Level = Literal["good", "care", "bad"]
HEADLINES = {
    "good": "This fit passed its checks, for new rows like those it was given.",
    "care": "Use this fit with care.",
    "bad": "Do not rely on this fit as it stands.",
}


@dataclass(frozen=True)
class Finding:
    """One thing to act on.

    Attributes:
        code: A fixed name for the kind of trouble, for programs to branch on.
        level: "care" if the fit can be used with this in mind, and "bad" if not.
        cause: What was seen, in a sentence or two.
        cure: What to do about it.
        figures: The numbers behind it, by name.
    """

    code: str
    level: Level
    cause: str
    cure: str
    figures: Mapping[str, float] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        # These quote the table, and users print them one by one as well as together.
        object.__setattr__(self, "cause", printable(self.cause))
        object.__setattr__(self, "cure", printable(self.cure))

    def __str__(self) -> str:
        return f"{self.cause} {self.cure}"


@dataclass(frozen=True)
class Diagnosis:
    """Whether a fit can be used, and whether its draws are the posterior. Print it for both.

    Attributes:
        converged: Whether the sampler passed all its checks.
        max_rhat: The worst R-hat of the monitored quantities, or None where there is none.
        min_ess: Their least effective sample size, in draws, or None where there is none.
        notes: Sentences that are merely worth knowing.
        findings: A `Finding` for each thing to act on, held-out checks included, the gravest
            first. The worst level among them is the `verdict`.
        sampler_findings: Those of the sampler and the settings, before held-out rows were heard.
        scope: Whether the checks speak for known groups, new ones or later times, if that arises.
    """

    converged: bool
    max_rhat: float | None
    min_ess: float | None
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    sampler_findings: tuple[Finding, ...] = field(default=(), repr=False)
    scope: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "notes", tuple(map(printable, self.notes)))  # as for a finding
        object.__setattr__(self, "scope", printable(self.scope))

    @property
    def verdict(self) -> Level:
        """Whether the predictions can be used: "good", "care" or "bad"."""
        if any(finding.level == "bad" for finding in self.findings):
            return "bad"
        return "care" if self.findings else "good"

    @property
    def problems(self) -> tuple[str, ...]:
        """A sentence with cause and cure for each trouble of the sampler or the settings."""
        return tuple(map(str, self.sampler_findings))

    @property
    def has_no_chains(self) -> bool:
        """Only a fit that ran none can have converged without an effective sample size."""
        return self.converged and self.min_ess is None

    @property
    def convergence(self) -> str:
        """One line on whether the draws are the posterior."""
        if self.has_no_chains:
            return "No chains to converge."
        figures = []
        if self.max_rhat is not None:
            figures.append(f"worst R-hat {format_rhat(self.max_rhat)}")
        if self.min_ess is not None:
            figures.append(f"least ESS {format_ess(self.min_ess)}")
        answer = "Converged" if self.converged else "NOT converged"
        return f"{answer}: {', '.join(figures)}." if figures else f"{answer}."

    def __str__(self) -> str:
        said: tuple[Finding | str, ...] = self.findings
        if self.sampler_findings and not self.findings:
            said = self.notes[:1]  # which sums up the troubles of a stack's members
        lines = [self.convergence, f"Verdict: {self.verdict}. {HEADLINES[self.verdict]}"]
        if self.scope:
            lines.append(self.scope)
        return "\n".join([*lines, *(f"- {item}" for item in said)])

    def _repr_html_(self) -> str:
        """Return the same lines for a notebook, with the verdict first."""
        convergence, verdict, *others = map(escape, str(self).split("\n"))
        items = "".join(f"<li>{line.removeprefix('- ')}</li>" for line in (convergence, *others))
        return f"<p><strong>{verdict}</strong></p><ul>{items}</ul>"


def added(to: Diagnosis, findings: Iterable[Finding], notes: Iterable[str] = ()) -> Diagnosis:
    """Return a sampler's diagnosis with further findings and notes."""
    whole = (*to.findings, *findings)
    return replace(to, findings=whole, sampler_findings=whole, notes=(*to.notes, *notes))


def interrupted(cause: str, cure: str) -> Diagnosis:
    """Return the diagnosis of a checkpoint that has nothing to judge yet."""
    return added(Diagnosis(False, None, None), [Finding("interrupted", "bad", cause, cure)])


@dataclass(frozen=True)
class Calibration:
    """A verdict on predictive intervals. `calibrated` is None if it cannot be judged."""

    calibrated: bool | None
    summary: str
    findings: tuple[Finding, ...] = ()

    @property
    def problems(self) -> list[str]:
        return [str(finding) for finding in self.findings]
