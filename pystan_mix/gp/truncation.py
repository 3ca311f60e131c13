"""What a truncation lost, in figures and in words."""

from dataclasses import dataclass

from pystan_mix.gp.settings import MAX_TERMS, SAMPLED_MAX_TERMS, Settings

# Omitted variance, beside the noise's, that is worth a note, and that is worth acting on.
NEGLIGIBLE, SERIOUS = 0.01, 0.25


@dataclass(frozen=True)
class Truncation:
    """What the omitted terms of a Gaussian process would have carried.

    `omitted_share` is their share of the prior's variance, averaged over the training rows, and
    `design_share` the same over the Gaussian design, Σ λ_j. `beside_noise` is their variance at
    the training rows over that of the noise.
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


def remarks(truncation: Truncation, settings: Settings) -> tuple[list[str], list[str]]:
    """Return the problems and the notes that a truncation deserves."""
    if truncation.beside_noise <= NEGLIGIBLE:
        return [], []
    said = f"{truncation} Intervals include it, but predictions cannot follow such fine detail."
    if truncation.beside_noise <= SERIOUS:
        return [], [said]
    most = SAMPLED_MAX_TERMS if settings.samples_lengths else MAX_TERMS
    return [f"{said} Raise n_terms (the limit is {most:,}), or use fewer inputs."], []
