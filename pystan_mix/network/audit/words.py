"""Sort an audit's measurements into what is proved, what was observed and what is not known."""

import math
from collections import Counter

from pystan_mix.network.audit.results import Audit, Comparison, InnerCheck, OuterMixing, RawMixing
from pystan_mix.network.coupling.curvature import Curvature, format_ratio
from pystan_mix.network.limits import WHERE_PROVED
from pystan_mix.theory import Certificates
from pystan_mix.words import counted, format_rhat

# Fewer effective draws than this cannot fix a variance.
_FEWEST_EFFECTIVE = 20
# A difference of less than this share of rho is put down to rounding.
_ROUNDING = 1e-9


def not_applicable() -> Audit:
    """Return the audit of a model for which no rho is proved to be enough."""
    sentence = (
        f"The coupling's theory does not apply. It is proved {WHERE_PROVED}. Go by R-hat and ESS."
    )
    return Audit(
        verdict="does not apply",
        certificates=None,
        curvatures=(),
        inner=(),
        conditional_mixing=None,
        posterior_mixing=None,
        outer=None,
        proved=(),
        observed=(),
        unknown=(sentence,),
    )


def concave_certificates(rho: float, needed: float, likelihood: bool) -> Certificates:
    """Return what holds for a concave log density: Theorem 5's argument, and no more.

    `needed` is the rho that the argument calls for. `likelihood` says that this, and not only the
    prior, differs from the paper's.
    """
    rho_suffices = rho >= needed * (1 - _ROUNDING)
    conditional = (
        f"The weights given ξ are log-concave from ρ = {needed:.3g} up, since each row's log "
        f"density is concave in f and its slope is bounded. The fit has ρ = {rho:.3g}."
    )
    about = "a network alone under plain normal noise" if likelihood else "the uniform prior"
    marginal = (
        f"Theorem 7 and its relatives are about {about}, so nothing is proved of ξ's own law."
    )
    proved = []
    not_proved = []
    if rho_suffices:
        proved.append(conditional)
    else:
        not_proved.append(conditional)
    not_proved.append(marginal)
    return Certificates(
        rho=rho,
        certified_rho=needed,
        restricted=False,
        conditional_log_concave=rho_suffices,
        marginal_log_concave=False,
        bound_delta=0.0,
        bound_rho=rho,
        holder_bound=None,
        tight_bound=math.inf,
        conjectured_bound=math.inf,
        theorem7_met=False,
        theorem7_neurons=None,
        theorem7_inputs=None,
        proved=tuple(proved),
        not_proved=tuple(not_proved),
    )


def conclude(
    sampler: str,
    learned: bool,
    certificates: Certificates,
    curvatures: tuple[Curvature, ...],
    inner: tuple[InnerCheck, ...],
    comparison: Comparison | None,
    outer: OuterMixing,
    points_asked: int,
) -> Audit:
    """Return the audit, with its verdict and sentences.

    `learned` says whether the fit learned anything besides the weights, and `points_asked` is the
    number of values of xi that the audit set out to try.
    """
    counts = Counter(curvature.verdict for curvature in curvatures)
    curves_upward = any(check.conditional_hessian > _ROUNDING * check.rho for check in inner)
    is_proved = certificates.marginal_log_concave and not learned
    if curves_upward or counts["violated"]:
        verdict = "violated"
    elif is_proved:
        verdict = "proved"
    else:
        verdict = "no violation found"

    observed = []
    if inner:
        observed.append(_hessian_sentence(inner, curves_upward))
        observed.append(_inner_chains_sentence(inner, comparison))
        observed.append(_curvature_sentence(curvatures, counts))
        observed.append(_covariance_sentence(inner))
        observed.append(_margin_sentence(sampler, curvatures, outer))
    observed.append(_outer_sentence(sampler, outer))

    unknown = list(certificates.not_proved)
    if learned:
        unknown.append(
            "The theory holds all but the weights fixed. More is learned here, so each "
            "certificate is for the draw that needs the largest ρ, and none covers the whole fit."
        )
    if counts["undecided"] and not is_proved:
        unknown.append(
            f"At {counted(counts['undecided'], 'value')} of ξ the interval for T includes 1. A "
            "longer max_time narrows it."
        )
    unknown += _unmeasured_sentences(len(inner), points_asked, comparison)
    if inner and not is_proved and not counts["violated"]:
        unknown.append("Log-concavity needs T ≤ 1 at every ξ, which no sample of ξ can show.")

    return Audit(
        verdict=verdict,
        certificates=certificates,
        curvatures=curvatures,
        inner=inner,
        conditional_mixing=comparison and comparison.conditional,
        posterior_mixing=comparison and comparison.posterior,
        outer=outer,
        proved=certificates.proved,
        observed=tuple(observed),
        unknown=tuple(unknown),
    )


def _unmeasured_sentences(
    points_tried: int, points_asked: int, comparison: Comparison | None
) -> list[str]:
    """Say what the audit did not get to."""
    sentences = []
    if points_asked == 0:
        sentences.append("Nothing was measured at any ξ, since the audit has not been run.")
    elif points_tried < points_asked:
        sentences.append(
            f"The time budget left {points_asked - points_tried} of {points_asked} values of ξ "
            "untried, and so undecided. Call audit(max_time=...) with more seconds."
        )
    if points_tried > 0 and comparison is None:
        sentences.append(
            "The time budget left no room to compare CmdStan's chains with and without ξ."
        )
    return sentences


def _mixing_phrase(mixing: RawMixing) -> str:
    if mixing.ess is None:
        return "no R-hat or ESS, as the draws are too few or constant"
    rhat = "no R-hat" if mixing.rhat is None else f"R-hat {format_rhat(mixing.rhat)}"
    return f"{rhat} and ESS {int(mixing.ess):,} of {mixing.draws:,} draws"


def _hessian_sentence(inner: tuple[InnerCheck, ...], curves_upward: bool) -> str:
    worst = max(inner, key=lambda check: check.conditional_hessian / check.rho)
    finding = "were NOT log-concave" if curves_upward else "were log-concave at every draw tried"
    return (
        f"The weights given ξ {finding}: the Hessian's largest eigenvalue was "
        f"{worst.conditional_hessian:.3g} with the coupling, and {worst.posterior_hessian:.3g} "
        "without it. A positive value means a direction that curves upward."
    )


def _inner_chains_sentence(inner: tuple[InnerCheck, ...], comparison: Comparison | None) -> str:
    slowest = min(inner, key=lambda check: check.mixing.ess or 0)
    text = f"Inner chains started far apart had, at worst, {_mixing_phrase(slowest.mixing)}."
    if comparison:
        text += (
            f" In CmdStan, NUTS had {_mixing_phrase(comparison.conditional)} given ξ, and "
            f"{_mixing_phrase(comparison.posterior)} on the posterior itself."
        )
    return text


def _curvature_sentence(curvatures: tuple[Curvature, ...], counts: Counter[str]) -> str:
    # A violation is quoted even if an undecided point has a larger estimate.
    violations = [curvature for curvature in curvatures if curvature.verdict == "violated"]
    top = max(violations or curvatures, key=lambda curvature: curvature.estimate)
    tally = ", ".join(f"{counts[word]} {word}" for word in ("holds", "undecided", "violated"))
    text = (
        f"Over {counted(len(curvatures), 'value')} of ξ the ratio T reached "
        f"{format_ratio(top.estimate)}, with bounds {format_ratio(top.lower)} to "
        f"{format_ratio(top.upper)}. For T ≤ 1: {tally}."
    )
    if violations:
        text += " One violation refutes log-concavity of ξ."
    return text


def _margin_sentence(sampler: str, curvatures: tuple[Curvature, ...], outer: OuterMixing) -> str:
    margin = min(curvature.margin for curvature in curvatures)
    text = f"The least margin, 1 − T, was {margin:.2g}"
    if outer.relaxation_by_margin is None:
        text += (
            ", which predicts no relaxation time: near such a ξ a Gibbs step does not draw two "
            "chains together"
        )
    else:
        steps = "plain Gibbs steps" if sampler == "direct" else "outer steps"
        text += f", which predicts that ξ relaxes in {outer.relaxation_by_margin:,.1f} {steps}"
    if outer.observed_relaxation is None:
        return f"{text}."
    return f"{text}. ArviZ observed {outer.observed_relaxation:,.1f} outer steps."


def _covariance_sentence(inner: tuple[InnerCheck, ...]) -> str:
    ratios = [check.covariance_ratio for check in inner]
    refuting = [ratio for ratio in ratios if ratio.lower > 1]
    top = max(refuting or ratios, key=lambda ratio: ratio.estimate)
    if refuting:
        finding = "refutes"
    elif all(ratio.upper < 1 for ratio in ratios):
        finding = "agrees with"
    else:
        finding = "does not settle"
    return (
        f"Given ξ, the weights' largest variance was {top.estimate:.2g} times the prior's "
        f"({top.lower:.2g} to {top.upper:.2g}), which {finding} the conjectured bound of 1."
    )


def _outer_sentence(sampler: str, outer: OuterMixing) -> str:
    text = (
        f"Each neuron's ξ, in its slowest direction, had at worst {_mixing_phrase(outer.mixing)}."
    )
    if sampler == "direct":
        text += " It was drawn after the weights, so there is no outer relaxation time."
    elif outer.observed_relaxation is not None:
        text += (
            f" It relaxed in {outer.observed_relaxation:,.1f} outer steps, where the prior's "
            f"variance predicts {outer.predicted_relaxation:,.1f}."
        )
        if outer.mixing.ess is None or outer.mixing.ess < _FEWEST_EFFECTIVE:
            text += " The run is too short to measure that well, so the true time may be longer."
    return f"{text} Predictions do not depend on which neuron is which, and often mix sooner."
