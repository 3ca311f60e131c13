"""What an audit found, in numbers and sentences that JSON can hold."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from pystan_mix.network.coupling.curvature import Curvature
from pystan_mix.network.coupling.spectrum import Bounds
from pystan_mix.theory import Certificates

# Inner chains whose R-hat is above this did not mix. The limit is loose, because that R-hat is the
# worst of many raw weights in short chains.
_UNMIXED_RHAT = 1.1


@dataclass(frozen=True)
class RawMixing:
    """The worst R-hat and least bulk ESS of raw coordinates, out of `draws` draws in all."""

    rhat: float | None
    ess: float | None
    draws: int


class Comparison(NamedTuple):
    """How chains of the same sampler and length mixed on p(w | xi), and on p(w)."""

    conditional: RawMixing
    posterior: RawMixing


@dataclass(frozen=True)
class InnerCheck:
    """Measurements of w | xi at one xi, under that draw's scalars.

    The Hessians' largest eigenvalues are per unit of sum_k ||X a_k||^2, in which they differ by
    rho; a positive one refutes log-concavity. `covariance_ratio` is the largest variance of
    w | xi over the prior's, which the paper conjectures to be at most 1, (82).
    """

    variation: float
    gain: float
    noise: float | None
    rho: float
    posterior_hessian: float
    conditional_hessian: float
    mixing: RawMixing
    covariance_ratio: Bounds


@dataclass(frozen=True)
class OuterMixing:
    """How each neuron's xi mixes along the leading direction of X, which is the slowest.

    The relaxation times are in outer steps. One is predicted from the prior's variance, and one is
    observed; both are None for `direct`, which takes no such steps. The last is 1 / (1 - T) at the
    least margin, and None unless that is positive. For `direct` it is in plain Gibbs steps.
    """

    mixing: RawMixing
    predicted_relaxation: float | None
    observed_relaxation: float | None
    relaxation_by_margin: float | None


@dataclass(frozen=True)
class Audit:
    """Where the paper's log-concavity claims stand for one fit.

    Attributes:
        verdict: "proved", "no violation found", "violated" or, for some families, "does not apply".
            There are then no certificates and no measurements.
        certificates: The sufficient conditions, at the draw that needs the largest rho.
        curvatures: A `Curvature` for each xi tried.
        inner: For each xi, the Hessians, mixing and covariance of the weights given it.
        conditional_mixing: R-hat and ESS of CmdStan's chains at the first xi, if there was time.
        posterior_mixing: Those of the same chains on p(w).
        outer: How xi mixed in the fit, with its predicted and observed relaxation in steps.
        proved: Sentences on what is proved for this fit.
        observed: Sentences on what was only observed.
        unknown: Sentences on what is not known.
    """

    verdict: str
    certificates: Certificates | None
    curvatures: tuple[Curvature, ...]
    inner: tuple[InnerCheck, ...]
    conditional_mixing: RawMixing | None
    posterior_mixing: RawMixing | None
    outer: OuterMixing | None
    proved: tuple[str, ...]
    observed: tuple[str, ...]
    unknown: tuple[str, ...]

    @property
    def caution(self) -> str:
        """A sentence on why "no violation found" tells little, or "" if no caution is due."""
        if self.verdict != "no violation found":
            return ""
        if not self.inner:
            return "Nothing was measured: use audit(), or --audit."
        if any(_is_unmixed(check.mixing) for check in self.inner):
            return "The inner chains did not mix, so the audit could not have found a violation."
        if all(curvature.verdict == "undecided" for curvature in self.curvatures):
            return "Every point was undecided, so this is no evidence of log-concavity."
        return ""

    def __str__(self) -> str:
        lines = [f"Log-concavity: {self.verdict}. {self.caution}".strip()]
        groups = {"Proved": self.proved, "Observed": self.observed, "Not known": self.unknown}
        for heading, sentences in groups.items():
            lines.append(f"{heading}:")
            lines.extend(f"- {sentence}" for sentence in sentences)
        return "\n".join(lines)


def _is_unmixed(mixing: RawMixing) -> bool:
    """Chains that have no R-hat count as unmixed, since nothing shows that they mixed."""
    return not mixing.rhat or mixing.rhat > _UNMIXED_RHAT


def audit_from_dict(fields: dict[str, Any]) -> Audit:
    """Undo `dataclasses.asdict`."""
    certificates = fields["certificates"]
    conditional_mixing = fields["conditional_mixing"]
    posterior_mixing = fields["posterior_mixing"]
    outer = fields["outer"]
    return Audit(
        verdict=fields["verdict"],
        certificates=Certificates(**certificates) if certificates else None,
        curvatures=tuple(Curvature(**curvature) for curvature in fields["curvatures"]),
        inner=tuple(_inner_from_dict(check) for check in fields["inner"]),
        conditional_mixing=RawMixing(**conditional_mixing) if conditional_mixing else None,
        posterior_mixing=RawMixing(**posterior_mixing) if posterior_mixing else None,
        outer=_outer_from_dict(outer) if outer else None,
        proved=tuple(fields["proved"]),
        observed=tuple(fields["observed"]),
        unknown=tuple(fields["unknown"]),
    )


def _inner_from_dict(fields: dict[str, Any]) -> InnerCheck:
    arguments = dict(fields)
    arguments["mixing"] = RawMixing(**fields["mixing"])
    arguments["covariance_ratio"] = Bounds(**fields["covariance_ratio"])
    return InnerCheck(**arguments)


def _outer_from_dict(fields: dict[str, Any]) -> OuterMixing:
    arguments = dict(fields)
    arguments["mixing"] = RawMixing(**fields["mixing"])
    return OuterMixing(**arguments)
