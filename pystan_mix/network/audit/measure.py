"""Measure the paper's log-concavity claims at values of xi drawn from a fit."""

import math
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pystan_mix import theory
from pystan_mix.diagnostics.convergence import mixing
from pystan_mix.engine.parallel import one_blas_thread
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.sampler import Draws
from pystan_mix.network.audit.comparison import compare_chains
from pystan_mix.network.audit.points import WEIGHTS_WATCHED, Visit, lengths_for, raw_mixing, visit
from pystan_mix.network.audit.results import Audit, Comparison, OuterMixing
from pystan_mix.network.audit.words import concave_certificates, conclude, not_applicable
from pystan_mix.network.model import Network
from pystan_mix.network.settings import SCALARS
from pystan_mix.settings import stream

_AUTO_WORK = 28.0  # nominal seconds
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
    budget = _AUTO_WORK if work is None else work
    deadline = math.inf
    if max_time != "auto":
        budget = float(max_time)
        deadline = time.time() + budget
    # The points share the budget equally, and there are as many as can each have enough.
    count = points
    while count and not lengths_for(network, draws, budget / count):
        count -= 1
    if not count:
        return _concluded(fit, [], None, points)

    weights = fit.draws["weights"].reshape(-1, *network.shape)
    scalars = np.concatenate(fit.draws["scalars"])
    chosen = ((np.arange(count) + 0.5) * len(weights) / count).astype(int)
    starts = [
        (stream(seed, _STREAM, point), weights[index], scalars[index])
        for point, index in enumerate(chosen)
    ]
    task = partial(visit, network, lengths_for(network, draws, budget / count), count, deadline)
    with one_blas_thread(), runner.bar("Auditing", count):
        visits = runner.map(task, starts, count)
    left = min(budget - sum(each.work for each in visits), deadline - time.time())
    rng = stream(seed, _STREAM, points)
    comparison = compare_chains(runner, rng, visits[0].conditional, draws, left)
    return _concluded(fit, visits, comparison, points)


def unmeasured_audit(fit: AuditedFit) -> Audit:
    """Return what can be said without running any chain."""
    return _concluded(fit, [], None, 0) if fit.network.couples else not_applicable()


def _concluded(
    fit: AuditedFit, visits: list[Visit], comparison: Comparison | None, points: int
) -> Audit:
    learned = bool(fit.network.learned.any())
    curvatures = tuple(each.curvature for each in visits)
    checks = tuple(each.check for each in visits)
    outer = _outer_mixing(fit, min((each.margin for each in curvatures), default=0.0))
    return conclude(
        fit.sampler, learned, certify(fit), curvatures, checks, comparison, outer, points
    )


def _inner_reflection(fit: AuditedFit) -> float:
    """Return how much of its offset from xi the inner move hands to w with the sign reversed."""
    xi = fit.draws["xi_leading"][:, 1:]
    fitted = fit.draws["weights"] @ fit.network.root[0]
    before = fitted[:, :-1] - xi
    after = fitted[:, 1:] - xi
    return float(np.clip(-np.vdot(before, after) / (np.vdot(before, before) + 1e-300), 0, 0.99))


def _pace(fit: AuditedFit) -> float:
    """Return how many plain Gibbs steps, which move xi with variance 2 / rho, one step is worth."""
    if fit.sampler == "direct":  # which takes none, so its times are in plain steps
        return 1.0
    if fit.sampler == "mala":
        return float((fit.draws["outer_step"] * fit.draws["outer_acceptance"]).mean()) / 2 + 1e-12
    outer = fit.overrelaxation
    inner = _inner_reflection(fit)
    return (1 + outer) * (1 + inner) / (1 - outer * inner)


def _outer_mixing(fit: AuditedFit, margin: float) -> OuterMixing:
    """Take the least margin, 1 - T.

    By (73) the mean of the next xi has the Jacobian Cov[t | xi], so a plain step keeps at most the
    share T of an offset, and xi relaxes in 1 / (1 - T) steps.
    """
    network = fit.network
    xi = fit.draws["xi_leading"]
    pace = _pace(fit)
    by_margin = 1 / (margin * pace) if margin > 0 else None
    if fit.sampler == "direct":
        return OuterMixing(raw_mixing(xi), None, None, by_margin)
    rho = float(np.median(network.rho_at(fit.draws["scalars"])))
    predicted = (1 + network.relaxation_steps(rho)) / pace
    watched = xi[..., :WEIGHTS_WATCHED]
    ess = mixing(watched.transpose(2, 0, 1).reshape(-1, xi.shape[1])).bulk_ess
    # An autoregression that relaxes in t steps has an autocorrelation time of 2t - 1.
    observed = (watched.size / ess + 1) / 2 if ess else None
    return OuterMixing(raw_mixing(xi), predicted, observed, by_margin)
