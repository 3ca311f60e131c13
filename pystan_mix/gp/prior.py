"""The Gaussian process before it has seen y: its terms, and the priors of its scalars."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pystan_mix.core.family import Function
from pystan_mix.core.model import Model
from pystan_mix.core.priors import Parameter
from pystan_mix.core.term import Term
from pystan_mix.gp.search import LEARNING_ROWS
from pystan_mix.terms.curves import Curves, bumps_at_quantiles
from pystan_mix.terms.line import Line, line_sds
from pystan_mix.terms.of_inputs import OfInputs
from pystan_mix.terms.smooth import Smooth

_NOISE_SHARE = 0.3  # the noise's prior median, over the size of y
# The curves of a function beside the main ones are shrunk towards a constant, which needs no
# evidence. Their amplitude's median is this share of the prior sd of a linear effect.
_CURVES_SHARE = 0.4


@dataclass(frozen=True, kw_only=True)
class Specification:
    """Which Gaussian process to learn. The covariance "linear" means the line alone."""

    covariance: str = "squared_exponential"
    trend: bool = True
    scale: bool = True  # whether the inputs are divided by their sds
    length_scales: np.ndarray | None = None  # if they are fixed
    amplitude: Any = "learn"
    noise: Any = "learn"
    most_terms: int = 500
    all_terms: bool = False  # take `most_terms`, however little the last ones carry
    neighbours: bool = False  # whether they may recover what the terms omit
    learning_rows: int = LEARNING_ROWS
    is_trial: bool = False  # it serves only to compare families

    @property
    def is_linear(self) -> bool:
        return self.covariance == "linear"


LINEAR = Specification(covariance="linear")


def amplitude_prior(size: float, argument: float | str) -> Parameter:
    """Return that of the sd of f, for a y of this size on the model's scale."""
    return Parameter("amplitude", size).given(argument)


def noise_prior(size: float, argument: float | str) -> Parameter:
    """Return that of the noise, likewise."""
    return Parameter("noise", _NOISE_SHARE * size).given(argument)


def with_process(stated: Model, inputs: np.ndarray, size: float, asked: Specification) -> Model:
    """Return the model with the process's terms before its own. A `Smooth` has no columns yet."""
    spreads = inputs.std(axis=0)
    widths = np.where(spreads > 0, spreads, 1) if asked.scale else np.ones(len(spreads))
    place = OfInputs(inputs.mean(axis=0), widths)
    x = place.standardised(inputs)
    functions = stated.family.functions
    own = {  # equal functions, as a label's classes have, share their terms
        function: _main_terms(function, place, x, size, asked)
        if function.is_main
        else _lesser_terms(function, place, x, asked)
        for function in dict.fromkeys(functions)
    }
    pairs = zip(functions, stated.terms, strict=True)
    terms = tuple((*own[function], *others) for function, others in pairs)
    return replace(stated, terms=terms).with_noise_prior(noise_prior(size, asked.noise))


def _main_terms(
    function: Function, place: OfInputs, x: np.ndarray, size: float, asked: Specification
) -> list[Term]:
    terms: list[Term] = []
    if not asked.is_linear:
        smooth = Smooth(
            place.centres,
            place.widths,
            asked.covariance,
            length_scales=np.ones((1, place.n_inputs)),
            shares=np.ones(1),
            inducing_points=np.zeros((0, place.n_inputs)),
            scale=amplitude_prior(size, asked.amplitude),
        )
        terms.append(smooth)
    if asked.trend:
        terms.append(Line(place.centres, place.widths, size * line_sds(x, function)))
    return terms


def _lesser_terms(
    function: Function, place: OfInputs, x: np.ndarray, asked: Specification
) -> list[Term]:
    terms: list[Term] = []
    bumps = bumps_at_quantiles(x)
    if len(bumps) and not asked.is_linear:
        amplitude = Parameter("amplitude", _CURVES_SHARE * function.effect_sd, log_sd=1.0)
        terms.append(Curves(place.centres, place.widths, bumps, scale=amplitude))
    sds = line_sds(x, function)
    if function.modifies:
        sds[0] = 0  # that parameter is its intercept
    if not asked.trend:
        sds[1:] = 0
    if sds.any():
        terms.append(Line(place.centres, place.widths, sds))
    return terms
