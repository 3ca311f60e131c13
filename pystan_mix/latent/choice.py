"""Choose a family by how a quick Gaussian process of each predicts rows that it leaves out."""

from dataclasses import replace

import numpy as np

from pystan_mix.core.family import Family
from pystan_mix.core.job import Job
from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import learn_scaling
from pystan_mix.families.catalogue import candidates
from pystan_mix.latent.learning import Wanted, learn
from pystan_mix.tables.repeats import resolve_repeats

_ROWS = 2000  # enough to see a gain of a hundredth of a nat for each
_QUICK = Wanted(most_terms=300, learning_rows=500)
_MOST_INPUTS = 100  # beyond which length scales are slow to learn, and a line serves


def choose_family(job: Job, table: Observations) -> tuple[Family, str]:
    """Return the family that the job asks for, and say why."""
    families, why = candidates(job, table)
    if len(families) == 1:
        return families[0], why
    quick, scores = replace(job, settings={**job.settings, "scale": True}), []
    for family in families:
        _, target, rows = learn_scaling(quick, table.labelled(), "box", family)
        rows = rows.merged(once=counted_once(job, family, rows)).take(slice(_ROWS))
        wanted = _QUICK if rows.inputs.shape[1] <= _MOST_INPUTS else Wanted("linear")
        process = learn(Likelihood.of(family, target, rows), rows.inputs, wanted)
        scores.append(process.left_out(target, rows).log_density(rows.y, rows.censored))
    means = np.average(scores, axis=1, weights=rows.weights)
    best = int(np.nanargmax(means))
    errors = np.std(scores[best] - np.array(scores), axis=1) / np.sqrt(len(rows))
    simplest = int(np.argmax((means[best] - means <= errors) | (np.arange(len(means)) == best)))
    listed = ", ".join(f"{f.name} {mean:.3f}" for f, mean in zip(families, means, strict=True))
    outcome = (
        "is best" if simplest == best else "is the simplest within a standard error of the best"
    )
    chosen = families[simplest]
    return (
        chosen,
        f"Left-out log score per row, by a quick fit: {listed}. So {chosen.name} {outcome}.",
    )


def counted_once(job: Job, family: Family, rows: Observations) -> bool:
    """Tell whether identical encoded rows are copies. Equal counts and labels are ordinary data."""
    repeats, noise = job.settings.get("repeats", "auto"), job.settings.get("noise", "learn")
    if repeats == "auto" and (family.kind != "measurement" or rows.weights is not None):
        return False
    return (
        resolve_repeats(repeats, "learn" if isinstance(noise, str) else noise, rows.inputs, rows.y)
        == "once"
    )
