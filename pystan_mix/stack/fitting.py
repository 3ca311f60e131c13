"""Fit a stack's members, forecast rows that each has not seen, and weigh them."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from operator import call
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pystan_mix.chains.posterior import plan_of
from pystan_mix.core.dependence import Dependence
from pystan_mix.core.draws import draws_dataset
from pystan_mix.core.forecaster import Forecaster
from pystan_mix.core.held_out import Folds
from pystan_mix.core.job import Checkpoint, Job, Settings
from pystan_mix.core.model_posterior import ModelPosterior
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.core.scaling import learn_scaling
from pystan_mix.diagnostics.stored import Arrays, forecast_arrays, validation_dataset
from pystan_mix.engine.parallel import in_threads, one_blas_thread
from pystan_mix.families.catalogue import FAMILIES, candidates, check_family
from pystan_mix.gp.family_choice import FamilyChoice
from pystan_mix.settings import check_positive
from pystan_mix.stack.pooling import Pooling
from pystan_mix.stack.posterior import TRAINING, StackChoices, StackPosterior, shared_out
from pystan_mix.stack.promise import HeldOut
from pystan_mix.stack.spread import unit_weights
from pystan_mix.stack.validation import COMPONENTS, Refit, forecast_unseen
from pystan_mix.stack.weights import Score, sharpens
from pystan_mix.tables import JointEncoder
from pystan_mix.tables.codings import Grouping
from pystan_mix.tables.target_scale import TargetScale

_AUTO_DRAWS = 2000  # they place a member's weight to within 0.05%
_FEWEST_DRAWS = 40  # that a member of little weight keeps in the predictive law
_KEPT_ROWS = 10_000  # over which effects are averaged
_KIND_OF_MEMBER = ("method", "covariance", "n_neurons")
_OTHER_MEMBERS = (
    "The saved stack has other members than this release would choose, so it cannot go on. It "
    "still predicts as it is. For a longer run, fit again with another --out."
)


@dataclass(frozen=True)
class Member:
    """A model still to be fitted, with any name that the user gave it."""

    name: str | None
    settings: Settings
    fit: Refit
    more: int  # how many are known to follow, or 1 if some may


# From the table, the number of its encoded inputs, and a list that gains each member's held-out
# forecasts; to the members, and how their families were chosen.
Members = Callable[[Rows, int, list[HeldOut]], tuple[Iterable[Member], FamilyChoice]]


class _Fitted(NamedTuple):
    """A member that has been fitted, and its forecasts of the scored rows."""

    name: str | None
    model: Forecaster
    seconds: float
    forecasts: Predictive
    how: str  # they were made


@one_blas_thread()
def fit(
    job: Job,
    table: Rows,
    checkpoint: Checkpoint | None,
    members_for: Members,
    cv: Any = None,
    earlier: StackPosterior | None = None,
) -> StackPosterior:
    """Fit, saving after each member. The members of an `earlier` fit to these rows are kept."""
    check_positive("spread", job.settings.get("spread", "auto"), "auto")
    check_family(job.settings, labels=bool(job.labels))
    plan_of(job.settings)
    rows = table.labelled()
    (simplest, *_), _ = candidates(job, table)
    encoder, target, encoded, formula = learn_scaling(job, rows, "box", simplest)
    _check_enough(len(encoded.merged()))
    held_out: list[HeldOut] = []
    members, choice = members_for(table, encoder.width, held_out)
    folds = Folds.of(job.seed, encoded, choice.density, cv)
    _check_enough(len(folds.scored))
    assembly = _Assembly(job, target, rows, table.without_target, folds, choice, str(formula))
    lengthens = earlier is not None and earlier.finished

    fitted: list[_Fitted] = []
    for index, member in enumerate(members):
        began = time.perf_counter()
        if earlier and index < len(earlier.members):
            model = _carried(earlier.members[index], member.settings, lengthens)
            began -= earlier.chosen.seconds[index]
        else:
            model = member.fit(rows)
        seconds = time.perf_counter() - began
        law, how = forecast_unseen(model, member.fit, rows, folds)
        if law.parts[0].n_components > 2 * COMPONENTS:
            law = law.resampled(COMPONENTS)
        held_out.append(HeldOut(law, assembly.scored.encoded(model.encoder)))
        fitted.append(_Fitted(member.name, model, seconds, law, how))
        # Half lengthened, a stack would pass for one whose later members were never fitted.
        if checkpoint and member.more and not lengthens:
            checkpoint.save(assembly.stack(fitted, member.more), with_all_launches=True)
    if earlier and len(fitted) < len(earlier.members):
        raise ValueError(_OTHER_MEMBERS)
    stack = assembly.stack(fitted, members_left=0)
    if checkpoint:
        checkpoint.save(stack, with_all_launches=True)
    return stack


def _check_enough(n_distinct: int) -> None:
    if n_distinct < 2:
        raise ValueError(
            "A stack weighs its members on rows that are held out, and 1 sample leaves none to "
            "fit. Give at least two different rows."
        )


def _carried(earlier: Forecaster, asked: Settings, lengthens: bool) -> Forecaster:
    """Return a member of an earlier fit. If that was finished, any chains go further."""
    if any(earlier.job.settings.get(name) != asked.get(name) for name in _KIND_OF_MEMBER):
        raise ValueError(_OTHER_MEMBERS)
    current = {**earlier.job.current, "n_jobs": asked["n_jobs"], "progress": asked["progress"]}
    member = earlier.with_job(current=current)
    return member.lengthened(asked) if lengthens else member


@dataclass(frozen=True, eq=False)
class _Assembly:
    """What a stack is made of, besides its members."""

    job: Job
    target: TargetScale
    rows: Rows
    rows_dropped: int
    folds: Folds
    choice: FamilyChoice
    formula: str

    @cached_property
    def scored(self) -> Rows:
        return self.folds.scored_rows(self.rows)

    def stack(self, fitted: Sequence[_Fitted], members_left: int) -> StackPosterior:
        """Return the stack of the members so far."""
        members = tuple(each.model for each in fitted)
        settling = self._settling_the_mean(members)
        pooling, validation = self._weighed(fitted, settling, hurried=bool(members_left))
        drawn = self._of_posteriors(fitted, settling, pooling)
        groups = {"posterior": self._sources(drawn.weights), "validation": validation}
        encoder = JointEncoder([member.encoder for member in members])
        groups |= self.scored.encoded(encoder).datasets(encoder.output_names)
        kept = self.rows.thinned(_KEPT_ROWS).encoded(encoder)
        groups |= kept.datasets(encoder.output_names, TRAINING)
        tree = xr.DataTree.from_dict(groups)
        versions = dict(self.job.versions)
        for index, member in enumerate(members):
            tree[f"member_{index}"] = member.tree
            versions |= member.job.versions
        return StackPosterior(
            job=replace(self.job, versions=versions),
            family=members[int(drawn.shares.argmax())].family,
            encoder=encoder,
            target=self.target,
            rows_dropped=self.rows_dropped,
            chosen=self._chosen(fitted, pooling, drawn, settling),
            tree=tree,
            members=members,
            members_left=members_left,
            n_rows=self.rows.count,
        )

    def _chosen(
        self, fitted: Sequence[_Fitted], pooling: Pooling, drawn: Pooling, settling: np.ndarray
    ) -> StackChoices:
        choice = self.choice
        families = [each.model.family for each in fitted]
        heaviest = families[drawn.shares.argmax()]
        # The members that settle the mean are then known to have another shape than y.
        lost_on_shape = choice.mean != choice.density
        return StackChoices(
            formula=self.formula,
            names=_distinct_names(fitted),
            seconds=[each.seconds for each in fitted],
            held_out_by=self.folds.by,
            family_reason=f"{choice.why} The heaviest model is {heaviest.label}.",
            families_tried=sorted({family.name for family in (*families, *choice.rivals)}),
            shape_is_wrong=lost_on_shape or not settling.all(),
            drawn_shares=None if drawn is pooling else drawn.shares.tolist(),
            fewest_draws=_FEWEST_DRAWS,
            **pooling.record(),
        )

    def _settling_the_mean(self, members: Sequence[Forecaster]) -> np.ndarray:
        """Tell which members' means make the stack's: those that aim at it, given the choice."""
        aiming = np.array([member.family.aims_at_mean for member in members])
        has_posterior = np.array([member.has_posterior for member in members])
        asked = FAMILIES.get(self.job.settings["family"])
        insisted = asked is not None and not asked.aims_at_mean
        # Beyond a bound only a family's own shape can say where the mean is.
        if insisted or self.rows.censored is not None or not aiming[has_posterior].any():
            return np.ones(len(members), bool)
        return aiming

    def _weighed(
        self, fitted: Sequence[_Fitted], settling: np.ndarray, hurried: bool
    ) -> tuple[Pooling, xr.Dataset]:
        """Return the pooling, and the group that holds its weights and the held-out forecasts.

        A checkpoint is `hurried`, and tunes only the weights.
        """
        rows = self.scored
        laws = [each.forecasts for each in fitted]
        spread = 1 if hurried else self.job.settings.get("spread", "auto")
        # Rows of known groups cannot say how to stretch the spread between groups.
        if spread == "auto" and self._checks_only_known_groups(fitted[0].model):
            spread = 1
        # Heavier tails are the noise's, and would narrow the part that a new group or time adds.
        has_unseen_terms = any(_has_sparse_terms(each.model) for each in fitted)
        tails = spread == "auto" and not has_unseen_terms
        dependence = Dependence.of(laws[0].pit(rows.y, rows.censored), self.folds.clusters)

        def learned(places: np.ndarray) -> Pooling:
            own_rows = rows.take(places)
            own_laws = [law.take(places) for law in laws]
            is_active = _having_a_say(fitted, own_laws, own_rows, settling)
            own_laws = list(compress(own_laws, is_active))
            pooling = Pooling.learned(
                own_laws, own_rows, settling[is_active], spread, tails, dependence
            ).beside_idle(is_active)

            # A few forecasts that went well are no ground to be surer of the next.
            is_rash = self.folds.by == "time" and spread == "auto" and pooling.spread <= 1
            return replace(pooling, spread=1.0, profile=None) if is_rash else pooling

        pooling, own = self._cross_fitted(laws, learned)
        by_model = [forecast_arrays(rows, law, whole=False) for law in laws]
        by_model.append(own)
        methods = [*(each.how for each in fitted), ""]
        weights = np.r_[pooling.weights, 1.0]
        return pooling, validation_dataset(by_model, weights, methods, self.folds.clusters)

    def _of_posteriors(
        self, fitted: Sequence[_Fitted], settling: np.ndarray, of_all: Pooling
    ) -> Pooling:
        """Return the weights for draws of the mean, from the posteriors that aim at it."""
        has_one = np.array([each.model.has_posterior for each in fitted])
        if not of_all.weights[~(has_one & settling)].any():
            return of_all
        laws = [each.forecasts for each in fitted if each.model.has_posterior]
        theirs = Pooling.learned(
            laws, self.scored, settling[has_one], spread=1, tails=False, strictly=True
        )
        return theirs.beside_idle(has_one)

    def _sources(self, weights: np.ndarray) -> xr.Dataset:
        """Return the group that says from which member each draw of the mean comes."""
        draws = self.job.settings["draws"]
        sources = shared_out(weights, _AUTO_DRAWS if draws == "auto" else draws, self.job.seed)
        return draws_dataset({"member": ((), sources[None])})

    def _checks_only_known_groups(self, member: Forecaster) -> bool:
        codings = member.encoder.codings.values()
        has_groups = any(isinstance(each, Grouping) and each.is_named for each in codings)
        return has_groups and self.rows.groups is None and self.folds.by != "time"

    def _cross_fitted(
        self, laws: list[Predictive], learned: Callable[[np.ndarray], Pooling]
    ) -> tuple[Pooling, Arrays]:
        """Return the pooling, and the stack's own forecasts from rows that tuned nothing.

        Each fold's are pooled as the other folds would have it.
        """
        rows = self.scored
        fold_of = self.folds.fold_of[self.folds.scored]

        def of_fold(fold: int) -> Arrays:
            own = np.flatnonzero(fold_of == fold)
            others = np.flatnonzero(fold_of != fold)
            pooling = learned(others if len(others) else own)
            return forecast_arrays(rows.take(own), pooling([law.take(own) for law in laws]))

        of_all = partial(learned, np.arange(len(rows)))
        tasks: list[Any] = [of_all, *(partial(of_fold, fold) for fold in np.unique(fold_of))]
        pooling, *by_fold = in_threads(call, tasks, self.job.current["n_jobs"])
        order = np.argsort(np.argsort(fold_of, kind="stable"))
        joined = {name: np.concatenate([each[name] for each in by_fold]) for name in by_fold[0]}
        return pooling, {name: values[order] for name, values in joined.items()}


def _having_a_say(
    fitted: Sequence[_Fitted], laws: Sequence[Predictive], rows: Rows, settling: np.ndarray
) -> np.ndarray:
    """Tell which members are not idle. Trees shrink effects, so they must earn their place."""
    is_active = np.array([each.model.has_posterior for each in fitted])
    if is_active.all():
        return is_active
    scores = [Score.of(law, rows) for law in laws]
    others = list(compress(scores, is_active & settling))
    for member in np.flatnonzero(~is_active):
        is_active[member] = sharpens(scores[member], others, unit_weights(rows))
    return is_active


def _has_sparse_terms(member: Forecaster) -> bool:
    return isinstance(member, ModelPosterior) and bool(member.model.with_sparse)


def _distinct_names(fitted: Sequence[_Fitted]) -> list[str]:
    """Return a distinct name for each member. The user's own are kept as they are."""
    given = [each.name for each in fitted]
    families_differ = len({each.model.family for each in fitted}) > 1
    names: list[str] = []
    for each in fitted:
        stem = each.model.nickname
        if families_differ:
            stem += each.model.family_words
        name = stem
        copy = 1
        while name in [*names, *given]:
            copy += 1
            name = f"{stem} ({copy})"
        names.append(each.name or name)
    return names
