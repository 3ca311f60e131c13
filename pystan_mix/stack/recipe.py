"""Which members a stack fits: the cheap ones first, and networks only where they may help."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pystan_mix.core.family import Family
from pystan_mix.core.held_out import MOST_SCORED
from pystan_mix.core.job import Settings
from pystan_mix.gp.family_plan import FEWEST_TERMS, room_for_terms
from pystan_mix.gp.settings import MAX_INPUTS, MAX_TERMS
from pystan_mix.latent.choice import Choice
from pystan_mix.network.settings import auto_width
from pystan_mix.stack.weights import Score

# A network starts with an effort in proportion to the rows, within these bounds.
_EFFORT, _ROWS_PER_EFFORT = (0.13, 0.45), 3200
_DRAWS = 500  # of a closed form: they only serve predict_draws, and are most of the file
# Gains over the line. Below the first, no network has been seen to beat the Gaussian process.
_CURVED, _SHARP = 0.15, 1.5
_OUT_OF_REACH = 0.2  # nats per row from varying noise, which a network without it cannot make up
_SHORT = 500  # rows on which an uneven noise is quicker to fit than to detect
_LONG, _LONG_WIDTH = 2500, 64  # a wider network would have too few gradients
_MANY_INPUTS, _RELEVANCE_WEIGHTS = 30, 2500  # a ball spreads its weight too thinly over more
_CLASS_TERMS = 150  # for each class


class Spec(NamedTuple):
    """A member: "network" or "gp", and its arguments."""

    model: str
    settings: dict[str, Any]


def spec_of(
    entry: int | str, stack: Settings, family: str, n_rows: int, networks: int, **own: Any
) -> Spec:
    """Return the member for a network's width, "gp" or "linear", with the stack's settings."""
    settings = {"family": family, "scale": stack["scale"]}
    if isinstance(entry, str):
        settings |= {"method": "exact", "draws": _DRAWS} | (
            {"covariance": "linear"} if entry == "linear" else {}
        )
        return Spec("gp", settings | own)
    settings |= {name: stack[name] for name in ("chains", "warmup", "draws", "max_time")}
    if stack["max_time"] != "auto":  # the rest is for the folds and the Gaussian processes
        settings["max_time"] = 0.5 * stack["max_time"] / networks
    effort = stack["effort"] * float(np.clip(n_rows / _ROWS_PER_EFFORT, *_EFFORT))
    return Spec(
        "network", settings | {"n_neurons": int(entry), "sampler": "direct", "effort": effort} | own
    )


def automatic(
    stack: Settings, choice: Choice, n_rows: int, n_inputs: int, scores: list[Score]
) -> Iterator[Spec]:
    """Give the members in turn. `scores` gains each one's score as it is fitted."""
    family = choice.density

    def member(entry: int | str, name: str = family.name, **own: Any) -> Spec:
        own |= {"scale": "unskew"} if stack["scale"] and entry != "linear" else {}
        return spec_of(entry, stack, name, n_rows, 1, **own)

    # A closed form gets its heavy tails from the stack, and a network is quicker without.
    plain = "normal" if choice.mean.name == "student_t" else choice.mean.name
    closed_forms_fit = family.outputs * (1 + n_inputs + FEWEST_TERMS) <= MAX_TERMS
    if closed_forms_fit:
        yield member("linear", choice.mean.name)
    if closed_forms_fit and n_inputs <= MAX_INPUTS:
        yield member("gp", plain, covariance="mixed")
        gain = _gain(scores[0], scores[1])
        if family.kind == "measurement" and (n_rows <= _SHORT or _uneven(scores[1].errors)):
            # A rough term needs every row's own, and on a sharp table it hides the noise's shape.
            rough = n_rows <= MOST_SCORED and gain < _SHARP
            shape = {"covariance": "mixed"} if rough else {"covariance": "matern52", "n_terms": 250}
            yield member("gp", noise="varying", **shape)
            if rough and np.mean(scores[2].log_density - scores[1].log_density) > _OUT_OF_REACH:
                return
        elif family != choice.mean:
            yield member("gp", covariance="matern52", n_terms=250)
        elif (
            family.name == "ordinal"
            and family.n_classes > 2
            and _class_terms(family, n_inputs) >= FEWEST_TERMS
        ):
            yield member(
                "gp", "categorical", covariance="matern32", n_terms=_class_terms(family, n_inputs)
            )
        if gain < _CURVED and not (family.n_classes and _clearly_better(*scores[:2])):
            return
    elif closed_forms_fit and n_rows < n_inputs:
        return
    if family.n_classes or n_inputs > _MANY_INPUTS:
        # Labels often follow thresholds in a few inputs, which a GP would smooth over.
        width = np.clip(_RELEVANCE_WEIGHTS // (n_inputs + 1), 8, max(auto_width(n_rows) // 4, 8))
        yield member(int(width), plain, prior="relevance")
        return
    # No network gets varying noise: on a sharp table it calls the hard rows noise, and stays there.
    yield member(2 * auto_width(n_rows) if n_rows < _LONG else _LONG_WIDTH, plain)


def _class_terms(family: Family, n_inputs: int) -> int:
    """Return the terms for each class of a GP that ignores their order."""
    return min(_CLASS_TERMS, room_for_terms(family.n_classes, 1 + n_inputs))


def _gain(line: Score, curve: Score) -> float:
    """Return the nats per row by which the second has the better mean, whatever its spread."""
    if not (curve.errors.any() and line.errors.any()):
        return float(np.mean(curve.log_density - line.log_density))
    size = np.abs(line.errors).max()
    return float(np.log(np.linalg.norm(line.errors / size) / np.linalg.norm(curve.errors / size)))


def _clearly_better(line: Score, curve: Score) -> bool:
    gaps = curve.log_density - line.log_density
    return bool(gaps.mean() > 2 * gaps.std() / np.sqrt(len(gaps)))


def _uneven(errors: np.ndarray) -> bool:
    """Tell whether errors have the high kurtosis that an uneven noise, or outliers, would give."""
    squares = np.square(errors / (np.abs(errors).max() or 1))
    limit = 3 + 2 * np.sqrt(24 / len(errors))
    return bool(np.square(squares).mean() > limit * squares.mean() ** 2)
