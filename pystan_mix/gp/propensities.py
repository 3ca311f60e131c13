"""Give a model a term for each two-level column that the other inputs help to predict.

Any of those may be the treatment whose effect is quoted, and a fit cannot know which.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy import stats

from pystan_mix.core.model import Model
from pystan_mix.core.rows import Rows
from pystan_mix.core.scaling import Scaled
from pystan_mix.engine.parallel import in_threads
from pystan_mix.families.bernoulli import Bernoulli
from pystan_mix.gp.learning import learn
from pystan_mix.gp.prior import Specification
from pystan_mix.tables import Column
from pystan_mix.tables.repeats import first_of_each
from pystan_mix.terms.line import Line
from pystan_mix.terms.propensity import Propensity

_QUICK = Specification(most_terms=150, learning_rows=300, is_trial=True)
_MOST_ROWS = 1500
_FEWEST_AT_LEVEL = 25  # rows, with fewer than which no chance can be learned
_MOST_COLUMNS = 5  # each takes a fit of its own
_MOST_INPUTS = 100  # beyond which those fits are slow
_LEAST_SPREAD = 0.05  # of the chances, below which the prior would allow any effect at all


def with_propensities(model: Model, scaled: Scaled, n_jobs: int | None) -> Model:
    """Return the model with those terms. Its y plays no part in them."""
    encoder, _, rows, _ = scaled
    # Slowly changing inputs would pass for predictors of anything that begins at some time.
    if rows.time is not None or encoder.width > _MOST_INPUTS:
        return model
    rows = rows.sample(_MOST_ROWS)
    groupings = [rows.covariates[each.name] for each in encoder.columns if each.kind == "groups"]
    tasks = [_as_task(column, rows, groupings) for column in encoder.columns if column.is_used]
    likeliest = sorted(filter(None, tasks), key=lambda task: -_linear_share(task[1]))

    likeliest = likeliest[:_MOST_COLUMNS]
    as_bytes = [(task.inputs.tobytes(), task.y.tobytes()) for _, task in likeliest]
    learned = in_threads(lambda task: _learned(*task), as_bytes, n_jobs)

    terms = []
    for (others, _), term in zip(likeliest, learned, strict=True):
        if term:
            term = replace(term, others=others)
            chances = term.chances(rows)
            prior_sd = model.size(rows) / max(chances.std(), _LEAST_SPREAD)
            terms.append(replace(term, average=float(chances.mean()), prior_sd=float(prior_sd)))
    pairs = zip(model.family.functions, model.terms, strict=True)
    own = [own if function.modifies else (*terms, *own) for function, own in pairs]
    return replace(model, terms=tuple(own)) if terms else model


def _as_task(
    column: Column, rows: Rows, groupings: list[np.ndarray]
) -> tuple[np.ndarray, Rows] | None:
    """Return the other inputs' positions, and rows whose y is the column, if it has two levels."""
    values = rows.inputs[:, list(column.outputs)]
    if column.use.is_stated:
        values = np.nan_to_num(rows.covariates[column.name])[:, None]
    levels, y = np.unique(values, axis=0, return_inverse=True)
    others = np.setdiff1d(np.arange(rows.inputs.shape[1]), column.outputs)
    if len(levels) != 2 or not len(others) or column.kind == "groups":
        return None
    task = Rows(rows.inputs[:, others], y.ravel().astype(float))  # NumPy 2.0.0 gives a column
    for labels in groupings:
        # What is given to whole groups is told once by each, or they would merely be recognised.
        firsts = first_of_each(labels[:, None], task.y)
        if len(firsts) == len(np.unique(labels)):
            task = task.take(firsts)
            break
    return (others, task) if np.bincount(task.y.astype(int)).min() >= _FEWEST_AT_LEVEL else None


def _linear_share(task: Rows) -> float:
    """Return the share of the column's variance that a line in the other inputs explains."""
    columns = np.c_[np.ones(len(task)), task.inputs]
    return float((columns @ np.linalg.lstsq(columns, task.y)[0]).var() / task.y.var())


@lru_cache(2 * _MOST_COLUMNS)  # A stack's members share one encoding, or two.
def _learned(inputs: bytes, y: bytes) -> Propensity | None:
    """Return the fitted chance, unless left-out rows are foreseen as well without the inputs."""
    levels = np.frombuffer(y)
    rows = Rows(np.frombuffer(inputs).reshape(len(levels), -1), levels).merged()
    family = Bernoulli(n_classes=2)
    model = Model.of(family, family.scaling(rows, ""))
    process = learn(model, rows, _QUICK)

    counts = np.asarray(rows.weights).astype(int)
    by_average = np.log(np.where(rows.y, levels.mean(), 1 - levels.mean()))
    gains = np.repeat(process.left_out(rows).log_density(rows.y) - by_average, counts)
    if not gains.mean() > stats.sem(gains):
        return None

    smooth = process.smooth
    (line,) = (term for term in process.model.terms[0] if isinstance(term, Line))
    assert smooth is not None
    of_smooth, of_line = np.split(process.fit.coefficients, [smooth.width])
    coefficients = line.sds * of_line
    coefficients[0] += model.target.centre
    return Propensity(
        smooth.centres,
        smooth.widths,
        others=np.arange(rows.inputs.shape[1]),
        line=coefficients,
        points=smooth.inducing_points,
        heights=smooth.heights(of_smooth),
        length_scales=smooth.length_scales,
    )
