"""What a truncation lost, in figures and in words."""

from dataclasses import dataclass

from pystan_mix.core.findings import Finding
from pystan_mix.gp.settings import MAX_TERMS, SAMPLED_MAX_TERMS, Arguments

NEGLIGIBLE = 0.01  # the omitted variance, beside the noise's, that is not worth a note
SERIOUS = 0.25  # and that which is worth acting on


@dataclass(frozen=True)
class Truncation:
    """What the omitted terms of a Gaussian process would have carried.

    Attributes:
        n_terms: How many terms were kept.
        omitted_share: The others' share of the prior's variance, averaged over the training rows.
        design_share: The same over the Gaussian design, Σ λ_j.
        beside_noise: Their variance at the training rows, over that of the noise.
    """

    n_terms: int
    omitted_share: float
    design_share: float
    beside_noise: float

    def __str__(self) -> str:
        return (
            f"The terms beyond the first {self.n_terms:,} hold {100 * self.omitted_share:.2g}% of "
            f"the prior's variance at the training rows, which is {self.beside_noise:.2g} times "
            "the variance of the noise."
        )


def remarks(truncation: Truncation, arguments: Arguments) -> tuple[list[Finding], list[str]]:
    """Return the findings and the notes that a truncation deserves."""
    if truncation.beside_noise <= NEGLIGIBLE:
        return [], []
    said = f"{truncation} Intervals include it, but predictions cannot follow such fine detail."
    if truncation.beside_noise <= SERIOUS:
        return [], [said]
    most = SAMPLED_MAX_TERMS if arguments.samples_lengths else MAX_TERMS
    cure = f"Raise n_terms (the limit is {most:,}), or use fewer inputs."
    return [Finding("truncated", "care", said, cure)], []
