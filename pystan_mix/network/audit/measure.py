"""Measure the paper's log-concavity claims at values of xi drawn from a fit."""

import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pystan_mix import theory
from pystan_mix.diagnostics.convergence import mixing
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.sampler import Draws
from pystan_mix.network.audit.results import Audit, InnerCheck, OuterMixing, RawMixing
from pystan_mix.network.audit.words import concave_certificates, conclude, not_applicable
from pystan_mix.network.coupling.curvature import Curvature, measure_curvature
from pystan_mix.network.coupling.forward import draw_until_inside, threshold
from pystan_mix.network.coupling.reverse import INNER_DEPTH, sample_conditional
from pystan_mix.network.coupling.spectrum import largest_curvature, largest_variance
from pystan_mix.network.model import Network
from pystan_mix.network.program import Condition
from pystan_mix.network.programs import program_of
from pystan_mix.network.samplers.direct import Direct
from pystan_mix.network.settings import SCALARS
from pystan_mix.settings import stream

_AUTO_WORK = 28.0  # nominal seconds
_CHAINS = 4  # for R-hat
_WARMUP = 150  # only the step size is adapted
_DRAWS = (100, 1000)  # the range of draws="auto"
_HESSIANS_PER_CHAIN = 2  # each is an eigenvalue problem
_WEIGHTS_WATCHED = 48  # ArviZ on all of them would outlast the chains
_STREAM = 2**31 + 1


@dataclass(frozen=True, eq=False)
class AuditedFit:
    """What an audit needs to know of a fit."""

    network: Network
    sampler: str
    overrelaxation: float
    draws: Draws


def certify(fit: AuditedFit) -> theory.Certificates:
    """Return the certificates at the draw of the scalars that needs the largest rho."""
    network = fit.network
    scalars = np.concatenate(fit.draws["scalars"])
    hardest = scalars[network.certified_rho(scalars).argmax()]
    if network.laplace or not network.is_paper_model:
        rho = float(network.rho_at(hardest))
        needed = float(network.certified_rho(hardest))
        return concave_certificates(rho, needed, not network.is_paper_model)
    return theory.certify(
        n_rows=len(network.y),
        n_neurons=network.n_neurons,
        n_inputs=network.shape[1],
        y_max=network.y_max,
        **dict(zip(SCALARS, hardest.tolist(), strict=True)),
        activation=network.activation,
        rho=float(network.rho_at(hardest)),
        delta=network.restrict,
    )


def run_audit(
    runner: Runner,
    fit: AuditedFit,
    points: int,
    draws: Any,
    max_time: Any,
    seed: int,
    work: float | None = None,
) -> Audit:
    """Visit up to `points` values of xi, for `max_time` or, if that is "auto", for `work`."""
    network = fit.network
    if not network.couples:
        return not_applicable()
    weights = fit.draws["weights"].reshape(-1, *network.shape)
    scalars = np.concatenate(fit.draws["scalars"])
    chosen = ((np.arange(points) + 0.5) * len(weights) / points).astype(int)

    curvatures = []
    checks = []
    posterior = None
    left = _AUTO_WORK if work is None else work
    if max_time != "auto":
        left = float(max_time)
    iteration_cost = _iteration_work(network, 2**INNER_DEPTH)  # the worst case, until measured
    if (_WARMUP + (_DRAWS[0] if draws == "auto" else draws)) * iteration_cost > left:
        return _concluded(fit, (), (), None, points)  # without compiling, which takes a minute
    program_of(network).conditional.executable()
    program_of(network).direct.executable()
    with runner.bar("Auditing", points):
        for point, index in enumerate(chosen):
            length = draws
            if draws == "auto":  # the first point takes two shares, for the chains on p(w)
                shares = points + 1 if point == 0 else points - point
                length = int(np.clip(left / shares / iteration_cost - _WARMUP, *_DRAWS))
            iterations = _WARMUP + length
            if iterations * iteration_cost > left:
                runner.advance(points - point)
                break
            rng = stream(seed, _STREAM, point)
            began = time.perf_counter()
            curvature, check, leapfrogs = _visit(
                runner, rng, network, weights[index], scalars[index], length, points
            )
            curvatures.append(curvature)
            checks.append(check)
            iteration_cost = _iteration_work(network, leapfrogs)
            if max_time != "auto":
                iteration_cost = (time.perf_counter() - began) / iterations
            left -= iterations * iteration_cost
            if point == 0 and iterations * iteration_cost <= left:
                posterior = _posterior_mixing(runner, rng, network, scalars[index], length)
                left -= iterations * iteration_cost
            runner.advance(1)
    return _concluded(fit, (*curvatures,), (*checks,), posterior, points)


def unmeasured_audit(fit: AuditedFit) -> Audit:
    """Return what can be said without running CmdStan."""
    return _concluded(fit, (), (), None, 0) if fit.network.couples else not_applicable()


def _concluded(fit: AuditedFit, curvatures: Any, checks: Any, posterior: Any, points: int) -> Audit:
    learned = bool(fit.network.learned.any())
    outer = _outer_mixing(fit)
    return conclude(
        fit.sampler, learned, certify(fit), curvatures, checks, posterior, outer, points
    )


def _iteration_work(network: Network, leapfrogs: float) -> float:
    """Return the nominal seconds of one iteration of all the chains."""
    program = program_of(network)
    each = leapfrogs * program.leapfrog_work() + program.output_work()
    return float(_CHAINS * (each + program.launch_work() / _WARMUP))


def _visit(
    runner: Runner,
    rng: np.random.Generator,
    network: Network,
    weights: np.ndarray,
    scalars: np.ndarray,
    draws: int,
    tries: int,
) -> tuple[Curvature, InnerCheck, float]:
    """Draw xi given one draw of the fit, and study w | xi. Also return the mean leapfrog count."""
    rho = float(network.rho_at(scalars))
    xi = draw_until_inside(rng, network.root, weights, rho, threshold(network, rho))[-1]
    task = partial(
        sample_conditional,
        network=network,
        condition=Condition(xi[None], np.array([rho]), scalars[None]),
        draws=draws,
        warmup=_WARMUP,
        max_depth=INNER_DEPTH,
    )
    results = runner.map(task, rng.spawn(_CHAINS))
    inner = np.array([each for each, _ in results])
    probes = inner[:, :: -(-draws // _HESSIANS_PER_CHAIN)].reshape(-1, *network.shape)
    # The fit's own draw is one from the conditional too.
    hessian = max(largest_curvature(network, probe, scalars) for probe in [weights, *probes])
    prior = network.prior.variance
    most = network.n_neurons * network.prior.reach
    ratio = largest_variance(inner / np.sqrt(prior), ceiling=most / prior, tries=tries)
    family = network.family
    check = InnerCheck(
        variation=float(scalars[0]),
        gain=float(scalars[1]),
        noise=float(family.noise_of(network.given(scalars))) if family.noise_parameter else None,
        rho=rho,
        posterior_hessian=hessian,
        conditional_hessian=hessian - rho,
        mixing=_raw_mixing(inner),
        covariance_ratio=ratio,
    )
    leapfrogs = float(np.mean([run.statistics["n_steps"].mean() for _, run in results]))
    return measure_curvature(network, rho, inner, tries), check, leapfrogs


def _posterior_mixing(
    runner: Runner, rng: np.random.Generator, network: Network, scalars: np.ndarray, draws: int
) -> RawMixing:
    """Run on p(w) the chains that were run on p(w | xi)."""
    fixed = network.fixed_at(scalars)
    task = partial(_direct_chain, Direct(fixed, INNER_DEPTH, 0.8, "nuts", progress=False), draws)
    return _raw_mixing(np.concatenate(runner.map(task, rng.spawn(_CHAINS))))


def _direct_chain(
    sampler: Direct, draws: int, runner: Runner, rng: np.random.Generator
) -> np.ndarray:
    state = sampler.warm_up(runner, rng, 1, _WARMUP).state
    return sampler.advance(runner, rng, state, draws)[1]["weights"]


def _raw_mixing(values: np.ndarray) -> RawMixing:
    flat = values.reshape(*values.shape[:2], -1)
    # The coordinates whose chains' means are furthest apart; ArviZ on all would take too long.
    spread = flat.mean(axis=1).var(axis=0) / (flat.var(axis=(0, 1)) + 1e-300)
    worst = mixing(flat[..., np.argsort(spread)[-_WEIGHTS_WATCHED:]], tails=False)
    return RawMixing(worst.rhat, worst.bulk_ess, flat.shape[0] * flat.shape[1])


def _inner_reflection(fit: AuditedFit) -> float:
    """Return how much of its offset from xi the inner move hands to w with the sign reversed."""
    xi = fit.draws["xi_leading"][:, 1:]
    fitted = fit.draws["weights"] @ fit.network.root[0]
    before = fitted[:, :-1] - xi
    after = fitted[:, 1:] - xi
    return float(np.clip(-np.vdot(before, after) / (np.vdot(before, before) + 1e-300), 0, 0.99))


def _outer_mixing(fit: AuditedFit) -> OuterMixing:
    network = fit.network
    xi = fit.draws["xi_leading"]
    pooled = mixing(xi[..., :_WEIGHTS_WATCHED].transpose(2, 0, 1).reshape(-1, xi.shape[1]))
    predicted = observed = None
    if fit.sampler != "direct":
        rho = float(np.median(network.rho_at(fit.draws["scalars"])))
        # A Gibbs step moves xi with variance 2 / rho; reflection and Langevin's step rescale it.
        outer = fit.overrelaxation
        inner = _inner_reflection(fit)
        pace = (1 + outer) * (1 + inner) / (1 - outer * inner)
        if fit.sampler == "mala":
            pace = float((fit.draws["outer_step"] * fit.draws["outer_acceptance"]).mean()) / 2
        predicted = (1 + network.relaxation_steps(rho)) / max(pace, 1e-12)
        if pooled.bulk_ess:
            # An autoregression that relaxes in t steps has an autocorrelation time of 2t - 1.
            observed = (xi[..., :_WEIGHTS_WATCHED].size / pooled.bulk_ess + 1) / 2
    return OuterMixing(_raw_mixing(xi), predicted, observed)
