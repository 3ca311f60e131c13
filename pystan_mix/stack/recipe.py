"""Which members a stack fits: the cheap ones first, and networks only where they may help."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from pystan_mix.core.family import Family
from pystan_mix.core.job import Settings
from pystan_mix.gp.settings import MAX_INPUTS
from pystan_mix.network.settings import auto_width
from pystan_mix.stack.weights import Score, balanced_weights, stacking_weights

# A network starts with an effort in proportion to the rows, within these bounds.
EFFORT, _ROWS_PER_EFFORT = (0.13, 0.45), 3200
_DRAWS = 500  # of a closed form: they only serve predict_draws, and are most of the file
_USEFUL = 0.1  # the weight from which the wide network earns a narrow one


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
    effort = stack["effort"] * float(np.clip(n_rows / _ROWS_PER_EFFORT, *EFFORT))
    return Spec(
        "network", settings | {"n_neurons": int(entry), "sampler": "direct", "effort": effort} | own
    )


def automatic(
    stack: Settings, family: Family, n_rows: int, n_inputs: int, scores: list[Score]
) -> Iterator[Spec]:
    """Give the members in turn. `scores` gains each one's score as it is fitted."""

    def member(entry: int | str, name: str = family.name, **own: Any) -> Spec:
        return spec_of(entry, stack, name, n_rows, 2, **own)

    # A closed form gets its heavy tails from the stack, and the wide network is quicker without.
    plain = "normal" if family.name == "student_t" else family.name
    yield member("linear")
    if n_inputs <= MAX_INPUTS:
        yield member("gp", plain, covariance="mixed")
        if family.kind == "measurement":  # without heavy tails, one surprise ruins a quiet region
            robust = "student_t" if family.name == "normal" else family.name
            yield member("gp", robust, covariance="matern52", noise="varying")
        elif family.name == "ordinal" and family.n_classes > 2:
            yield member("gp", "categorical", covariance="matern32")
        each = np.array([score.log_density for score in scores])
        gains = logsumexp(each, 0, stacking_weights(each)[:, None]) - each[0]
        if gains.mean() < gains.std() / np.sqrt(len(gains)):  # nothing beats the line
            return
    # No network gets varying noise: on a sharp table it calls the hard rows noise, and stays there.
    yield member(2 * auto_width(n_rows), plain)
    if balanced_weights(scores)[0][-1] > _USEFUL:
        # Repeats may recur in new rows, and a narrow network can afford to heed them.
        own = {"repeats": "keep"} if family.kind == "measurement" else {}
        yield member(auto_width(n_rows) // 2, family.name, **own)
