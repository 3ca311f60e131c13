"""Choose a family by how a quick Gaussian process of each predicts rows that it leaves out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pystan_mix.core.family import Family
from pystan_mix.core.job import Job
from pystan_mix.core.rows import Rows
from pystan_mix.core.scaling import chosen_repeats, learn_scaling
from pystan_mix.diagnostics.bias import worst_miss
from pystan_mix.families.catalogue import SET_BY_ARGUMENT, candidates
from pystan_mix.gp.learning import learn
from pystan_mix.gp.prior import LINEAR, Specification
from pystan_mix.terms.catalogue import stated_model

_ROWS = 2000  # enough to see a gain of a hundredth of a nat for each
_QUICK = Specification(most_terms=300, learning_rows=500)
_MOST_INPUTS = 100  # beyond which length scales are slow to learn, and a line serves
_BIAS_SIGNIFICANCE = 0.2  # a lax test, since a wrong mean costs more than a wrong shape


@dataclass(frozen=True)
class FamilyChoice:
    """The families that serve a table, and why."""

    density: Family  # the one that scores best
    mean: Family  # the same, or else the one on its support that aims at the mean
    alone: Family  # for a model that has to give both
    tried: tuple[str, ...]
    why: str

    def record(self) -> dict[str, Any]:
        """Return the fields of `Choices` in which a single model keeps it."""
        shape_is_wrong = self.alone != self.density
        reason = self.why
        if shape_is_wrong:
            reason += f" But its predictions do not average to y, so {self.alone.name} is used."
        return {
            "family_reason": reason,
            "families_tried": list(self.tried),
            "shape_is_wrong": shape_is_wrong,
        }


@dataclass(frozen=True, eq=False)
class _Trial:
    """How one family forecast rows that it left out."""

    family: Family
    log_scores: np.ndarray  # of each row
    score: float  # their weighted mean
    misses_mean: bool


def settled(family: Family, why: str = SET_BY_ARGUMENT) -> FamilyChoice:
    """Return the choice of a family that had no rival."""
    return FamilyChoice(family, family, family, (family.name,), why)


def choose_family(job: Job, table: Rows) -> FamilyChoice:
    """Return the families that the job asks for."""
    families, why = candidates(job, table)
    if len(families) == 1:
        return settled(families[0], why)
    scaled_job = replace(job, settings={**job.settings, "scale": True})
    rows = table.labelled()
    trials = [_tried(scaled_job, rows, family) for family in families]
    highest = trials[int(np.nanargmax([trial.score for trial in trials]))]
    best = next(trial for trial in trials if _is_as_good(trial, highest))

    mean = best.family
    # Beyond a bound only a family's own shape can say where the mean is.
    if not mean.aims_at_mean and rows.censored is None:
        on_its_support = [family for family in families if family.support == mean.support]
        mean = next(family for family in on_its_support if family.aims_at_mean)

    scores = ", ".join(f"{trial.family.name} {trial.score:.3f}" for trial in trials)
    outcome = "is best"
    if best is not highest:
        outcome = "is the simplest within a standard error of the best"
    why = f"Left-out log score per row, by a quick fit: {scores}. So {best.family.name} {outcome}."
    return FamilyChoice(
        density=best.family,
        mean=mean,
        alone=mean if best.misses_mean else best.family,
        tried=tuple(family.name for family in families),
        why=why,
    )


def _tried(job: Job, table: Rows, family: Family) -> _Trial:
    scaled = learn_scaling(job, table, "box", family)
    stated = stated_model(family, scaled)
    rows = scaled.rows
    rows = rows.merged(once=chosen_repeats(job, family, rows) == "once").take(slice(_ROWS))
    n_inputs = rows.inputs.shape[1]
    only_terms = stated.has_stated_terms and not n_inputs
    asked = LINEAR if only_terms or n_inputs > _MOST_INPUTS else _QUICK
    law = learn(stated, rows, replace(asked, is_trial=True)).left_out(rows)
    log_scores = law.log_density(rows.y, rows.censored)
    score = float(np.average(log_scores, weights=rows.weights))
    return _Trial(family, log_scores, score, _misses_mean(family, rows, law.mean()))


def _is_as_good(trial: _Trial, highest: _Trial) -> bool:
    """Tell whether a trial is within a standard error of the highest."""
    if trial is highest:
        return True
    gaps = highest.log_scores - trial.log_scores
    return highest.score - trial.score <= np.std(gaps) / np.sqrt(len(gaps))


def _misses_mean(family: Family, rows: Rows, means: np.ndarray) -> bool:
    if family.aims_at_mean or rows.censored is not None:
        return False
    places = rows.sampled_places(10 * _ROWS)
    miss = worst_miss(rows.inputs[places], rows.y[places], means[places])
    return miss is not None and miss.chance < _BIAS_SIGNIFICANCE
