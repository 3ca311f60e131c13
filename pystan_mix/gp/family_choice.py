"""Choose a family by how a quick Gaussian process of each predicts rows that it leaves out."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pystan_mix.core.family import Family
from pystan_mix.core.job import Job
from pystan_mix.core.rows import Rows
from pystan_mix.core.scaling import chosen_repeats, learn_scaling
from pystan_mix.diagnostics import one_scale
from pystan_mix.diagnostics.bias import worst_miss
from pystan_mix.diagnostics.bounds import Spill, spill
from pystan_mix.engine.parallel import in_threads
from pystan_mix.families.catalogue import SET_BY_ARGUMENT, candidates, looks_counted
from pystan_mix.gp.learning import learn
from pystan_mix.gp.prior import LINEAR, Specification
from pystan_mix.terms.catalogue import stated_model

_ROWS = 2000  # enough to see a gain of a hundredth of a nat for each
_QUICK = Specification(most_terms=300, learning_rows=500)
_MOST_INPUTS = 100  # beyond which length scales are slow to learn, and a line serves
_BIAS_SIGNIFICANCE = 0.2  # a lax test, since a wrong mean costs more than a wrong shape
# The nats a row that a density must gain on small counts, for giving no whole numbers.
_PRICE_OF_FRACTIONS = 0.05
# And that a count must gain on large numbers. Its spread is tied to its mean, whereas a density's
# noise may yet be left to vary, which the quick fits do not try.
_PRICE_OF_TIED_SPREAD = 0.25
# The nats by which one row may fall behind its best forecast. A thin tail can lose a billion.
_MOST_LOSS = 50


@dataclass(frozen=True)
class FamilyChoice:
    """The families that serve a table, and why."""

    density: Family  # the one that scores best
    mean: Family  # the same, or else the one on its support that aims at the mean
    alone: Family  # for a model that has to give both
    rivals: tuple[Family, ...]  # all that were tried
    why: str

    @property
    def settings_for_zeros(self) -> dict[str, bool]:
        """What a model needs beside the name of one of these families."""
        return {"zeros": True} if self.density.zeros else {}

    def record(self) -> dict[str, Any]:
        """Return the fields of `Choices` in which a single model keeps it."""
        shape_is_wrong = self.alone != self.density
        reason = self.why
        if shape_is_wrong:
            reason += f" But its predictions do not average to y, so {self.alone.label} is used."
        return {
            "family_reason": reason,
            "families_tried": list(dict.fromkeys(family.name for family in self.rivals)),
            "shape_is_wrong": shape_is_wrong,
        }


@dataclass(frozen=True, eq=False)
class _Trial:
    """How one family forecast rows that it left out."""

    family: Family
    log_scores: np.ndarray  # of each row
    weights: np.ndarray | None
    misses_mean: bool
    is_brittle: bool
    spill: Spill
    length_scales: np.ndarray | None  # unless it was a line

    @property
    def score(self) -> float:
        return float(np.average(self.log_scores, weights=self.weights))


def settled(family: Family, why: str = SET_BY_ARGUMENT) -> FamilyChoice:
    """Return the choice of a family that had no rival."""
    return FamilyChoice(family, family, family, (family,), why)


def choose_family(job: Job, table: Rows) -> FamilyChoice:
    """Return the families that the job asks for."""
    families, why = candidates(job, table)
    if len(families) == 1:
        return settled(families[0], why)
    scaled_job = replace(job, settings={**job.settings, "scale": True})
    rows = table.labelled()
    trials = _trials(scaled_job, rows, families)
    trials = [trial for trial in trials if not trial.is_brittle] or trials
    best, outcome = _best(trials, looks_counted(rows))

    mean = best.family
    # Beyond a bound only a family's own shape can say where the mean is.
    if not mean.aims_at_mean and rows.censored is None:
        on_its_support = [family for family in families if family.support == mean.support]
        mean = next((family for family in on_its_support if family.aims_at_mean), mean)

    scores = ", ".join(f"{trial.family.label} {trial.score:.3f}" for trial in trials)
    why = f"Left-out log score per row, by a quick fit: {scores}. So {best.family.label} {outcome}."
    return FamilyChoice(
        density=best.family,
        mean=mean,
        alone=mean if best.misses_mean else best.family,
        rivals=tuple(families),
        why=why,
    )


def _best(trials: list[_Trial], is_counted: bool) -> tuple[_Trial, str]:
    """Return the trial to go by, and the end of a sentence that says why."""

    def merit(trial: _Trial) -> float:
        if trial.family.support.discrete == is_counted:
            return trial.score
        return trial.score - (_PRICE_OF_FRACTIONS if is_counted else _PRICE_OF_TIED_SPREAD)

    within_bounds = [trial for trial in trials if not trial.spill.is_plain] or trials
    highest = max(within_bounds, key=merit)
    as_good = [trial for trial in within_bounds if _is_as_good(trial, highest)]
    best = min(as_good, key=lambda trial: trial.spill.in_some_interval)  # the first, if they tie

    outcome = "is best"
    if best is not highest:
        outcome = "is the simplest within a standard error of the best"
    if best is not as_good[0] or highest is not max(trials, key=merit):
        outcome += ", of those that keep within the bounds of y"
    elif any(trial.score > highest.score for trial in trials):
        outcome += ", of those that give whole numbers" if is_counted else ", of the densities"
    return best, outcome


def _trials(job: Job, rows: Rows, families: list[Family]) -> list[_Trial]:
    """Try each family. Those of whole numbers all take the length scales of the loosest of them.

    With its own, a Poisson would make them so short that f passed for the dispersion that it lacks.
    """
    in_order = sorted(families, key=lambda family: (family.looser is not None, family.zeros))
    whole = [family for family in in_order if family.support.discrete]
    followers = whole[1:]

    def tried(some: list[Family], length_scales: np.ndarray | None) -> dict[Family, _Trial]:
        trial_of = partial(_tried, job, rows, rivals=families, length_scales=length_scales)
        return dict(zip(some, in_threads(trial_of, some, job.current["n_jobs"]), strict=True))

    trials = tried([family for family in families if family not in followers], None)
    if followers:
        trials |= tried(followers, trials[whole[0]].length_scales)
    lowest = np.fmax.reduce([trial.log_scores for trial in trials.values()]) - _MOST_LOSS
    return [
        replace(trials[family], log_scores=np.fmax(trials[family].log_scores, lowest))
        for family in families
    ]


def _tried(
    job: Job, table: Rows, family: Family, rivals: list[Family], length_scales: np.ndarray | None
) -> _Trial:
    scaled = learn_scaling(job, table, "box", family)
    stated = stated_model(family, scaled)
    rows = scaled.rows
    # All the rivals must see the same rows.
    rows = rows.merged(once=chosen_repeats(job, rivals[0], rows) == "once").take(slice(_ROWS))
    n_inputs = rows.inputs.shape[1]
    only_terms = stated.has_stated_terms and not n_inputs
    asked = LINEAR if only_terms or n_inputs > _MOST_INPUTS else _QUICK
    process = learn(stated, rows, replace(asked, is_trial=True, length_scales=length_scales))
    law = process.left_out(rows)
    if all(rival.support.pools_with(family.support) for rival in rivals):
        log_scores = law.log_density(rows.y, rows.censored)
    else:
        log_scores = one_scale.log_scores(law, rows)
    return _Trial(
        family,
        log_scores,
        rows.weights,
        misses_mean=_misses_mean(family, rows, law.mean()),
        is_brittle=rows.censored is None and family.is_brittle(process.given),
        spill=spill(law, rows),
        length_scales=None if process.smooth is None else process.length_scales[0],
    )


def _is_as_good(trial: _Trial, highest: _Trial) -> bool:
    """Tell whether a trial is within a standard error of the highest."""
    if trial is highest:  # even if a row that no family can score leaves the gaps undefined
        return True
    gaps = highest.log_scores - trial.log_scores
    return bool(highest.score - trial.score <= np.std(gaps) / np.sqrt(len(gaps)))


def _misses_mean(family: Family, rows: Rows, means: np.ndarray) -> bool:
    if family.aims_at_mean or rows.censored is not None:
        return False
    places = rows.sampled_places(10 * _ROWS)
    miss = worst_miss(rows.inputs[places], rows.y[places], means[places])
    return miss is not None and miss.chance < _BIAS_SIGNIFICANCE
