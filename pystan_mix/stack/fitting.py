"""Fit a stack's members, forecast rows that each has not seen, and weigh them."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from pystan_mix.chains import run
from pystan_mix.chains.posterior import plan_of
from pystan_mix.core.held_out import Folds
from pystan_mix.core.job import Checkpoint, Job, Settings
from pystan_mix.core.observations import Observations
from pystan_mix.core.parameters import draws_dataset
from pystan_mix.core.posterior import Posterior, learn_scaling
from pystan_mix.core.predictive import Predictive
from pystan_mix.diagnostics.stored import forecast_arrays, validation_dataset
from pystan_mix.engine.parallel import one_blas_thread
from pystan_mix.families.catalogue import FAMILIES, candidates, check_family
from pystan_mix.latent.choice import Choice
from pystan_mix.network.posterior import NetworkPosterior
from pystan_mix.settings import check_positive
from pystan_mix.stack.pooling import Pooling
from pystan_mix.stack.posterior import TRAINING, StackPosterior, shared_out
from pystan_mix.stack.validation import COMPONENTS, Refit, forecast_unseen
from pystan_mix.stack.weights import Score
from pystan_mix.tables import JointEncoder

_AUTO_DRAWS = 2000  # they place a member's weight to within 0.05%
_KEPT_ROWS = 10_000  # over which effects are averaged


@dataclass(frozen=True)
class Member:
    """A model still to be fitted, with any name that the user gave it."""

    name: str | None
    settings: Settings
    fit: Refit
    more: int  # how many are known to follow, or 1 if some may


# From the table, the number of its encoded inputs, and a list that gains each member's held-out
# scores; to the members, and how their families were chosen.
Members = Callable[[Observations, int, list[Score]], tuple[Iterable[Member], Choice | None]]


@one_blas_thread()
def fit(
    job: Job,
    table: Observations,
    checkpoint: Checkpoint | None,
    members_for: Members,
    cv: Any = None,
    earlier: StackPosterior | None = None,
) -> StackPosterior:
    """Fit, saving after each member. The members of an `earlier` fit to these rows are kept."""
    check_positive("spread", job.settings.get("spread", "auto"), "auto")
    check_family(job.settings, labels=bool(job.labels))
    plan_of(job.settings)
    rows, simplest = table.labelled(), candidates(job, table)[0][0]
    _, target, boxed = learn_scaling(job, rows, "box", simplest)
    folds = Folds.of(job.seed, boxed, cv, kind=simplest.kind)
    if len(folds.scored) < 2:
        raise ValueError(
            "A stack weighs its members on rows that are held out, and 1 sample leaves none to "
            "fit. Give at least two different rows."
        )
    scored = folds.scored_rows(rows)
    kept = rows.thinned(_KEPT_ROWS)
    lengthen = bool(earlier and earlier.finished)
    members: list[Posterior] = []
    forecasts: list[tuple[Predictive, str]] = []
    scores: list[Score] = []
    names: list[str | None] = []
    seconds: list[float] = []
    wanted, choice = members_for(table, boxed.inputs.shape[1], scores)

    def so_far(left: int) -> StackPosterior:
        encoder = JointEncoder([member.encoder for member in members])
        settling = _settling_the_mean(job, members, rows)
        fold_of = folds.fold_of[folds.scored]
        pooling, groups = _weigh(job, forecasts, scored, fold_of, settling, hurried=bool(left))
        for prefix, some in {"": scored, TRAINING: kept}.items():
            encoded = replace(some, inputs=encoder.transform(some.inputs, warn=False))
            groups |= encoded.datasets(encoder.output_names, prefix)
        tree = xr.DataTree.from_dict(groups)
        versions = dict(job.versions)
        for index, member in enumerate(members):
            tree[f"member_{index}"] = member.tree
            versions |= member.job.versions
        family = members[int(pooling.shares.argmax())].family
        why = choice.why if choice else "Each member has its own."
        tried = {*(choice.tried if choice else ()), *(member.family.name for member in members)}
        chosen = {
            "names": _distinct(names, members),
            "seconds": [*seconds],
            "held_out_by": folds.by,
            "family": family.name,
            "family_reason": f"{why} The heaviest member is {family.name}.",
            "families_tried": sorted(tried),
            "shape_is_wrong": _shape_is_wrong(choice, settling),
            **pooling.record(),
        }
        made, counts = replace(job, versions=versions), (left, rows.count)
        return StackPosterior(
            made, family, encoder, target, table.without_target, chosen, tree, (*members,), *counts
        )

    for index, asked in enumerate(wanted):
        began = time.perf_counter()
        if earlier and index < len(earlier.members):
            member = _carried(earlier.members[index], asked.settings, lengthen)
            began -= earlier.chosen["seconds"][index]
        else:
            member = asked.fit(rows)
        seconds.append(time.perf_counter() - began)
        law, how = forecast_unseen(member, asked.fit, rows, folds)
        forecasts.append(
            (law.resampled(COMPONENTS) if law.parts[0].f.shape[-1] > 2 * COMPONENTS else law, how)
        )
        scores.append(Score.of(law, scored))
        members.append(member)
        names.append(asked.name)
        # Half lengthened, a stack would pass for one whose later members were never fitted.
        if checkpoint and asked.more and not lengthen:
            checkpoint.save(so_far(asked.more), with_all_launches=True)
    found = so_far(0)
    if checkpoint:
        checkpoint.save(found, with_all_launches=True)
    return found


def _settling_the_mean(job: Job, members: Sequence[Posterior], rows: Observations) -> np.ndarray:
    """Tell which members' means make the stack's: those that aim at it, if there is a choice."""
    aiming = np.array([member.family.aims_at_mean for member in members])
    asked = FAMILIES.get(job.settings["family"])
    insisted = asked is not None and not asked.aims_at_mean
    # Beyond a bound only a family's own shape can say where the mean is.
    if insisted or rows.censored is not None or not aiming.any():
        return np.ones(len(members), bool)
    return aiming


def _shape_is_wrong(choice: Choice | None, settling: np.ndarray) -> bool:
    """Tell whether the members that settle the mean are known to have another shape than y."""
    return not settling.all() or (choice is not None and choice.mean != choice.density)


def _weigh(
    job: Job,
    forecasts: list[tuple[Predictive, str]],
    rows: Observations,
    fold_of: np.ndarray,
    settling: np.ndarray,
    hurried: bool,
) -> tuple[Pooling, dict[str, xr.Dataset]]:
    """Return the pooling, and the groups that hold it and the held-out forecasts.

    Each fold's own forecasts are pooled as the other folds would have it, so that the stack's
    scores come from rows that tuned nothing. A checkpoint is `hurried`, and tunes only weights.
    """
    laws, methods = map(list, zip(*forecasts, strict=True))
    spread, draws = job.settings.get("spread", "auto"), job.settings["draws"]

    def learned(some: np.ndarray) -> Pooling:
        given = (1, False) if hurried else (spread, spread == "auto")
        return Pooling.learned([law.take(some) for law in laws], rows.take(some), settling, *given)

    pooling, parts = learned(np.arange(len(rows))), []
    for fold in np.unique(fold_of):
        own, others = np.flatnonzero(fold_of == fold), np.flatnonzero(fold_of != fold)
        theirs = learned(others) if len(others) else pooling
        parts.append(forecast_arrays(rows.take(own), theirs([law.take(own) for law in laws])))
    order = np.argsort(np.argsort(fold_of, kind="stable"))
    whole = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
    each = [*(forecast_arrays(rows, law, whole=False) for law in laws), whole]
    draws = _AUTO_DRAWS if draws == "auto" else draws
    posterior = {"member": ((), shared_out(pooling.weights, draws, job.seed)[None])}
    validation = validation_dataset(each, np.r_[pooling.weights, 1.0], [*methods, ""])
    return pooling, {"posterior": draws_dataset(posterior), "validation": validation}


def _carried(earlier: Posterior, asked: Settings, lengthen: bool) -> Posterior:
    """Return a member of an earlier fit. If that was finished, a network's chains go further."""
    current = {**earlier.job.current, "n_jobs": asked["n_jobs"], "progress": asked["progress"]}
    if lengthen and isinstance(earlier, NetworkPosterior):
        current |= {name: asked[name] for name in ("draws", "max_time", "effort")}
        return run.extend(earlier.with_job(current=current), None)
    return earlier.with_job(current=current)


def _distinct(given: Sequence[str | None], members: Sequence[Posterior]) -> list[str]:
    """Return a distinct name for each fitted member."""
    names: list[str] = []
    alike = len({member.family for member in members}) == 1  # the family then tells none apart
    for own, member in zip(given, members, strict=True):
        name = stem = own or member.nickname + ("" if alike else member.family_words)
        copy = 1
        while not own and name in [*names, *given]:
            copy += 1
            name = f"{stem} ({copy})"
        names.append(name)
    return names
