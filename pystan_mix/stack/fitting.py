"""Fit a stack's members, forecast rows that each has not seen, and weigh them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from pystan_mix.chains import run
from pystan_mix.chains.posterior import plan_of
from pystan_mix.core.held_out import LEVEL, Folds
from pystan_mix.core.job import Checkpoint, Job, Settings
from pystan_mix.core.observations import Observations
from pystan_mix.core.parameters import draws_dataset
from pystan_mix.core.posterior import Posterior, learn_scaling
from pystan_mix.core.predictive import Predictive
from pystan_mix.families.normal import NORMAL, normals
from pystan_mix.network.posterior import NetworkPosterior
from pystan_mix.settings import check_positive, stream
from pystan_mix.stack.posterior import ORDER_STREAM, StackPosterior
from pystan_mix.stack.weights import best_spread, stacking_weights
from pystan_mix.tables import JointEncoder

_AUTO_DRAWS = 2000  # they place a member's weight to within 0.05%
# A network starts with an effort in proportion to the rows, within these bounds. One whose budget
# ends just short of a pass gets more. `workflows/accuracy.py` is the evidence.
EFFORT, ROWS_PER_EFFORT = (0.13, 0.45), 3200
_NEAR_RHAT, _FINISHING_EFFORT = 1.04, 0.5


@dataclass(frozen=True)
class Member:
    """A model still to be fitted, with any name that the user gave it."""

    name: str | None
    settings: Settings
    fit: Callable[[Observations], Posterior]


def fit(
    job: Job,
    table: Observations,
    checkpoint: Checkpoint | None,
    members_for: Callable[[int, int], list[Member]],
    earlier: StackPosterior | None = None,
) -> StackPosterior:
    """Fit, saving after each member. The members of an `earlier` fit to these rows are kept."""
    check_positive("spread", job.settings["spread"], "auto")
    plan_of(job.settings)
    rows = table.labelled()
    _, target, boxed = learn_scaling(job, rows, "box", NORMAL)
    folds = Folds.draw(job.seed, boxed.inputs, rows.y)
    if len(folds.scored) < 2:
        raise ValueError(
            "A stack weighs its members on rows that are held out, and 1 sample leaves none to "
            "fit. Give at least two different rows."
        )
    wanted, lengthen = members_for(*boxed.inputs.shape), bool(earlier and earlier.finished)
    members: list[Posterior] = []
    forecasts: list[tuple[Predictive, str]] = []
    seconds: list[float] = []

    def so_far() -> StackPosterior:
        encoder = JointEncoder([member.encoder for member in members])
        scored = rows.take(folds.scored)
        scored = replace(scored, inputs=encoder.transform(scored.inputs, warn=False))
        spread, groups = _weigh(job, forecasts, scored.y)
        tree = xr.DataTree.from_dict(scored.groups(encoder.output_names) | groups)
        versions = dict(job.versions)
        for index, member in enumerate(members):
            tree[f"member_{index}"] = member.tree
            versions |= member.job.versions
        chosen = {"names": _names(wanted, members), "seconds": [*seconds], "spread": spread}
        made, dropped = replace(job, versions=versions), len(table) - len(rows)
        counts = len(wanted) - len(members), len(rows)
        return StackPosterior(
            made, NORMAL, encoder, target, dropped, chosen, tree, (*members,), *counts
        )

    for index, asked in enumerate(wanted):
        began = time.perf_counter()
        if earlier and index < len(earlier.members):
            member = _carried(earlier.members[index], asked.settings, lengthen)
            began -= earlier.chosen["seconds"][index]
        else:
            member = asked.fit(rows)
            if job.settings["estimators"] == "auto":
                member = _finished_if_near(member, job.settings["effort"])
        seconds.append(time.perf_counter() - began)
        members.append(member)
        forecasts.append(forecast_unseen(member, asked.fit, rows, folds))
        # Half lengthened, a stack would pass for one whose later members were never fitted.
        if checkpoint and len(members) < len(wanted) and not lengthen:
            checkpoint.save(so_far(), with_all_launches=True)
    found = so_far()
    if checkpoint:
        checkpoint.save(found, with_all_launches=True)
    return found


def forecast_unseen(
    member: Posterior, refit: Callable[[Observations], Posterior], rows: Observations, folds: Folds
) -> tuple[Predictive, str]:
    """Forecast the scored rows by the cheapest way that can be trusted, and name that way."""
    encoded = replace(rows, inputs=member.encoder.transform(rows.inputs, warn=False))
    if found := member.held_out(encoded, folds):
        return found
    parts = []
    for fold, held in enumerate(folds.held):
        rest = refit(rows.take(folds.fold_of != fold))
        inputs = rest.encoder.transform(rows.take(held).inputs, warn=False)
        moments = rest.by_blocks(inputs, lambda law, _: np.column_stack([law.mean(), law.sd()]))
        parts.append(normals(moments[:, :1], moments[:, 1:]))
    return folds.gather(parts, "fitted anew")


def _weigh(
    job: Job, forecasts: list[tuple[Predictive, str]], y: np.ndarray
) -> tuple[float, dict[str, xr.Dataset]]:
    """Return the spread, and the groups that hold the weights and the held-out forecasts."""
    found, methods = map(list, zip(*forecasts, strict=True))
    weights = stacking_weights(np.array([each.log_density(y) for each in found]))
    pool = Predictive.pool(found, weights)
    spread, draws = job.settings["spread"], job.settings["draws"]
    spread = best_spread(pool, y) if spread == "auto" else float(spread)
    found.append(pool.stretched(spread))
    by_row = ("model", "row")  # the members, and then the stack
    validation = {
        "weight": ("model", np.r_[weights, 1.0]),
        "method": ("model", np.array([*methods, ""], dtype=object)),
        "log_density": (by_row, [each.log_density(y) for each in found]),
        "mean": (by_row, [each.mean() for each in found]),
        "pit": (by_row, [each.tail(y) for each in found]),
        "interval": (("row", "end"), found[-1].interval(LEVEL)),
    }
    draws = _AUTO_DRAWS if draws == "auto" else draws
    sources = np.searchsorted(np.cumsum(weights), (np.arange(draws) + 0.5) / draws)
    posterior = {"member": ((), stream(job.seed, ORDER_STREAM).permutation(sources)[None])}
    return spread, {"posterior": draws_dataset(posterior), "validation": xr.Dataset(validation)}


def _finished_if_near(member: Posterior, effort: float) -> Posterior:
    if not isinstance(member, NetworkPosterior) or member.record.stopped != "max_time":
        return member
    settings, found = member.job.current, member.diagnosis
    small = settings["max_time"] == "auto" and settings["effort"] < EFFORT[1] * effort
    if not (small and not found.converged and (found.max_rhat or np.inf) < _NEAR_RHAT):
        return member
    return run.extend(
        member.with_job(current={**settings, "effort": _FINISHING_EFFORT * effort}), None
    )


def _carried(earlier: Posterior, asked: Settings, lengthen: bool) -> Posterior:
    """Return a member of an earlier fit. If that was finished, a network's chains go further."""
    current = {**earlier.job.current, "n_jobs": asked["n_jobs"], "progress": asked["progress"]}
    if lengthen and isinstance(earlier, NetworkPosterior):
        current |= {name: asked[name] for name in ("draws", "max_time", "effort")}
        return run.extend(earlier.with_job(current=current), None)
    return earlier.with_job(current=current)


def _names(wanted: Sequence[Member], members: Sequence[Posterior]) -> list[str]:
    """Return a distinct name for each fitted member."""
    names: list[str] = []
    for asked, member in zip(wanted, members, strict=False):
        name = stem = asked.name or member.nickname
        copy = 1
        while not asked.name and name in [*names, *(other.name for other in wanted)]:
            copy += 1
            name = f"{stem} ({copy})"
        names.append(name)
    return names
