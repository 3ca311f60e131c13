"""Sort an audit's measurements into what is proved, what was observed and what is not known."""

import math
from collections import Counter

from pystan_mix.network.audit.results import Audit, InnerCheck, OuterMixing, RawMixing
from pystan_mix.network.coupling.curvature import Curvature
from pystan_mix.network.limits import WHERE_PROVED
from pystan_mix.theory import Certificates
from pystan_mix.words import counted, format_rhat

_FEWEST_EFFECTIVE = 20  # fewer cannot fix a variance


def not_applicable() -> Audit:
    """Return the audit of a model for which no rho is proved to be enough."""
    sentence = (
        f"The coupling's theory does not apply. It is proved {WHERE_PROVED}. Go by R-hat and ESS."
    )
    return Audit("does not apply", None, (), (), None, None, (), (), (sentence,))


def concave_certificates(rho: float, needed: float, family: bool) -> Certificates:
    """Return what holds for a concave log density: Theorem 5's argument, and no more."""
    enough = rho >= needed * (1 - 1e-9)
    conditional = (
        f"The weights given ξ are log-concave from ρ = {needed:.3g} up, since each row's log "
        f"density is concave in f and its slope is bounded. The fit has ρ = {rho:.3g}."
    )
    about = "normal noise" if family else "the uniform prior"
    marginal = (
        f"Theorem 7 and its relatives are about {about}, so nothing is proved of ξ's own law."
    )
    sentences = ((conditional,), (marginal,)) if enough else ((), (conditional, marginal))
    return Certificates(
        rho,
        needed,
        False,
        enough,
        False,
        0.0,
        rho,
        None,
        math.inf,
        math.inf,
        False,
        None,
        None,
        *sentences,
    )


def conclude(
    sampler: str,
    learned: bool,
    certificates: Certificates,
    curvatures: tuple[Curvature, ...],
    inner: tuple[InnerCheck, ...],
    posterior: RawMixing | None,
    outer: OuterMixing,
    points_asked: int,
) -> Audit:
    """Return the audit, with its verdict and sentences."""
    observed: list[str] = []
    unknown = list(certificates.not_proved)
    if learned:
        unknown.append(
            "The theory holds all but the weights fixed. More is learned here, so each "
            "certificate is for the draw that needs the largest ρ, and none covers the whole fit."
        )
    counts = Counter(each.verdict for each in curvatures)
    convex = any(check.conditional_hessian > 1e-9 * check.rho for check in inner)
    if inner:
        observed += _inner_sentences(inner, posterior, convex)
        observed.append(_curvature_sentence(curvatures, counts))
        observed.append(_covariance_sentence(inner))
    observed.append(_outer_sentence(sampler, outer))

    proved = certificates.marginal_log_concave and not learned
    if counts["undecided"] and not proved:
        unknown.append(
            f"At {counted(counts['undecided'], 'value')} of ξ the interval for T includes 1. More "
            "inner draws narrow it, but when ρ is large T is very close to 1 either way."
        )
    if not points_asked:
        unknown.append("Nothing was measured at any ξ, since the audit has not been run.")
    elif len(inner) < points_asked:
        unknown.append(
            f"The time budget left {points_asked - len(inner)} of {points_asked} values of ξ "
            "untried, and so undecided. Call audit(max_time=...) with more seconds."
        )
    if inner and posterior is None:
        unknown.append("The time budget left no room for chains on the posterior to compare with.")
    if inner and not proved and not counts["violated"]:
        unknown.append("Log-concavity needs T ≤ 1 at every ξ, which no sample of ξ can show.")

    verdict = "proved" if proved else "no violation found"
    return Audit(
        "violated" if convex or counts["violated"] else verdict,
        certificates,
        curvatures,
        inner,
        posterior,
        outer,
        certificates.proved,
        tuple(observed),
        tuple(unknown),
    )


def _mixing_phrase(mixing: RawMixing) -> str:
    if mixing.ess is None:
        return "no R-hat or ESS, as the draws are too few or constant"
    rhat = "no R-hat" if mixing.rhat is None else f"R-hat {format_rhat(mixing.rhat)}"
    return f"{rhat} and ESS {int(mixing.ess):,} of {mixing.draws:,} draws"


def _inner_sentences(
    inner: tuple[InnerCheck, ...], posterior: RawMixing | None, convex: bool
) -> list[str]:
    worst = max(inner, key=lambda check: check.conditional_hessian / check.rho)
    finding = "were NOT log-concave" if convex else "were log-concave at every draw tried"
    hessian = (
        f"The weights given ξ {finding}: the Hessian's largest eigenvalue was "
        f"{worst.conditional_hessian:.3g} with the coupling, and {worst.posterior_hessian:.3g} "
        "without it. A positive value means a direction that curves upward."
    )
    slowest = min(inner, key=lambda check: check.mixing.ess or 0).mixing
    chains = f"Inner chains started far apart had, at worst, {_mixing_phrase(slowest)}."
    if posterior:
        chains += f" Such chains on the posterior itself had {_mixing_phrase(posterior)}."
    return [hessian, chains]


def _curvature_sentence(curvatures: tuple[Curvature, ...], counts: Counter[str]) -> str:
    top = max(curvatures, key=lambda each: (each.verdict == "violated", each.estimate))
    tally = ", ".join(f"{counts[word]} {word}" for word in ("holds", "undecided", "violated"))
    refuted = " One violation refutes log-concavity of ξ." if counts["violated"] else ""
    return (
        f"Over {counted(len(curvatures), 'value')} of ξ the ratio T reached {top.estimate:.3g}, "
        f"with bounds {top.lower:.3g} to {top.upper:.3g}. For T ≤ 1: {tally}.{refuted}"
    )


def _covariance_sentence(inner: tuple[InnerCheck, ...]) -> str:
    ratios = [check.covariance_ratio for check in inner]
    top = max(ratios, key=lambda each: (each.lower > 1, each.estimate))
    if top.lower > 1:
        finding = "refutes"
    else:
        finding = "agrees with" if all(each.upper < 1 for each in ratios) else "does not settle"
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
            f" It relaxed in {outer.observed_relaxation:,.1f} outer steps, where "
            f"{outer.predicted_relaxation:,.1f} were predicted."
        )
        if (outer.mixing.ess or 0) < _FEWEST_EFFECTIVE:
            text += " The run is too short to measure that well, so the true time may be longer."
    return f"{text} Predictions do not depend on which neuron is which, and often mix sooner."
