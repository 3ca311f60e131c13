"""Choose a family by how a quick Gaussian process of each predicts rows that it leaves out."""

from dataclasses import dataclass, replace

import numpy as np

from pystan_mix.core.family import Family
from pystan_mix.core.job import Job, Settings
from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import learn_scaling
from pystan_mix.diagnostics.bias import worst_miss
from pystan_mix.families.catalogue import candidates
from pystan_mix.latent.learning import Wanted, learn
from pystan_mix.tables.repeats import resolve_repeats

_ROWS = 2000  # enough to see a gain of a hundredth of a nat for each
_QUICK = Wanted(most_terms=300, learning_rows=500)
_MOST_INPUTS = 100  # beyond which length scales are slow to learn, and a line serves
_DOUBT = 0.2  # a lax test, since a wrong mean costs more than a wrong shape


@dataclass(frozen=True)
class Choice:
    """The families that serve a table, and why."""

    density: Family  # the one that scores best
    mean: Family  # the same, or else the one on its scale that aims at the mean
    alone: Family  # for a model that has to give both
    tried: tuple[str, ...]
    why: str

    def record(self) -> Settings:
        """Return what a single model keeps of it."""
        return {
            "family": self.alone.name,
            "family_reason": self.why + self._passed_over,
            "families_tried": list(self.tried),
            "shape_is_wrong": self.alone != self.density,
        }

    @property
    def _passed_over(self) -> str:
        if self.alone == self.density:
            return ""
        return f" But its predictions do not average to y, so {self.alone.name} is used."


@dataclass(frozen=True, eq=False)
class _Trial:
    family: Family
    scores: np.ndarray  # of each row
    misses_mean: bool


def settled(family: Family, why: str = "Set by the family argument.") -> Choice:
    """Return the choice of a family that had no rival."""
    return Choice(family, family, family, (family.name,), why)


def choose_family(job: Job, table: Observations) -> Choice:
    """Return the families that the job asks for."""
    families, why = candidates(job, table)
    if len(families) == 1:
        return settled(families[0], why)
    quick = replace(job, settings={**job.settings, "scale": True})
    trials = []
    for family in families:
        _, target, rows = learn_scaling(quick, table.labelled(), "box", family)
        rows = rows.merged(once=counted_once(job, family, rows)).take(slice(_ROWS))
        wanted = _QUICK if rows.inputs.shape[1] <= _MOST_INPUTS else Wanted("linear")
        process = learn(Likelihood.of(family, target, rows), rows.inputs, wanted)
        law = process.left_out(target, rows)
        scores = law.log_density(rows.y, rows.censored)
        trials.append(_Trial(family, scores, _misses_mean(family, rows, law.mean())))

    weights = np.asarray(rows.weights)
    best, highest = _simplest_good(trials, weights)
    mean = best
    # Beyond a bound only a family's own shape can say where the mean is.
    if not best.family.aims_at_mean and rows.censored is None:
        on_its_scale = (each for each in trials if each.family.positive == best.family.positive)
        mean = next(each for each in on_its_scale if each.family.aims_at_mean)
    listed = ", ".join(
        f"{t.family.name} {np.average(t.scores, weights=weights):.3f}" for t in trials
    )
    outcome = (
        "is best" if best is highest else "is the simplest within a standard error of the best"
    )
    return Choice(
        best.family,
        mean.family,
        mean.family if best.misses_mean else best.family,
        tuple(family.name for family in families),
        f"Left-out log score per row, by a quick fit: {listed}. So {best.family.name} {outcome}.",
    )


def _simplest_good(trials: list[_Trial], weights: np.ndarray) -> tuple[_Trial, _Trial]:
    """Return the first trial within a standard error of the best, and the best."""
    means = np.average([each.scores for each in trials], axis=1, weights=weights)
    best = trials[int(np.nanargmax(means))]
    for each, mean in zip(trials, means, strict=True):
        error = np.std(best.scores - each.scores) / np.sqrt(len(weights))
        if each is best or np.nanmax(means) - mean <= error:
            break
    return each, best


def _misses_mean(family: Family, rows: Observations, means: np.ndarray) -> bool:
    if family.aims_at_mean or rows.censored is not None:
        return False
    some = rows.sampled_places(10 * _ROWS)
    miss = worst_miss(rows.inputs[some], rows.y[some], means[some])
    return miss is not None and miss.chance < _DOUBT


def counted_once(job: Job, family: Family, rows: Observations) -> bool:
    """Tell whether identical encoded rows are copies. Equal counts and labels are ordinary data."""
    repeats, noise = job.settings.get("repeats", "auto"), job.settings.get("noise", "learn")
    if repeats == "auto" and (family.kind != "measurement" or rows.weighting):
        return False
    return (
        resolve_repeats(repeats, "learn" if isinstance(noise, str) else noise, rows.inputs, rows.y)
        == "once"
    )
