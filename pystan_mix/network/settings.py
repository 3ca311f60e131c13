"""Which arguments a `NetworkRegressor` accepts, and what "auto" means among them."""

from typing import Any

import numpy as np

from pystan_mix.core.job import Settings
from pystan_mix.families.catalogue import FAMILIES, check_family
from pystan_mix.network.neurons import ACTIVATIONS
from pystan_mix.settings import (
    check_choice,
    check_count,
    check_flag,
    check_fraction,
    check_positive,
)

SCALARS = ("variation", "gain", "noise")  # those of the paper's model
PRIOR_MEDIANS = (3.0, 3.0, 0.5)  # of each, on the scale of the standardised target
# The neurons that n_neurons="auto" means below so many rows.
_WIDTHS = {100: 8, 250: 16, 500: 32, 2500: 64, 10_000: 128}
_LONG_TABLE_WIDTH = 64  # more would leave the automatic budget too few gradients


def check_settings(given: Settings) -> None:
    """Check what can be judged without a table. `Network` checks the model's own numbers."""
    check_family(given, labels="noise" not in given)
    check_choice("prior", given["prior"], "uniform", "laplace", "relevance")
    check_flag("trend", given["trend"], "auto")
    check_count("n_neurons", given["n_neurons"], "auto")
    check_choice("sampler", given["sampler"], "auto", "gibbs", "mala", "direct")
    check_choice("trajectory", given["trajectory"], "auto", "nuts", "fixed")
    check_choice("repeats", given.get("repeats", "auto"), "auto", "once", "keep")
    if given["gain_ceiling"] is not None:
        check_positive("gain_ceiling", given["gain_ceiling"], "auto")
    check_count("replicate", given["replicate"])
    check_count("max_depth", given["max_depth"], "auto")
    check_fraction("target_acceptance", given["target_acceptance"])
    if given["overrelaxation"] != 0:
        check_fraction("overrelaxation", given["overrelaxation"])
    check_count("inner_draws", given["inner_draws"], least=8)
    if given["sampler"] == "mala":
        _check_mala(given)


def _check_mala(given: Settings) -> None:
    learned = [name for name in SCALARS if isinstance(given.get(name), str)]
    family = FAMILIES.get(given["family"])
    if family and "noise" not in family.accepts:
        learned = [name for name in learned if name != "noise"]
    if learned:
        raise ValueError(
            f"sampler='mala' needs fixed scalars, but {learned[0]}="
            f"{given[learned[0]]!r}. Give variation, gain and noise as numbers, or use "
            "sampler='gibbs'."
        )
    if given.get("restrict") is not None:
        raise ValueError(
            f"sampler='mala' cannot take restrict={given['restrict']!r}: the restricted score has "
            "no closed form. Use sampler='gibbs'."
        )


def check_model(given: Settings) -> None:
    """Check the fields of a `Network`."""
    n_neurons = given["n_neurons"]
    activation = given["activation"]
    check_count("n_neurons", n_neurons)
    check_choice("activation", activation, *ACTIVATIONS)
    if activation != "tanh" and n_neurons % 2:
        raise ValueError(
            f"n_neurons={n_neurons} is odd, but {activation} needs as many negative neurons as "
            f"positive ones. Use an even number, such as {n_neurons + 1}."
        )
    _check_priors(given)
    _check_size("rho", given["rho"], "certified")
    if given["restrict"] is not None:
        check_fraction("restrict", given["restrict"])
        if given["laplace"]:
            raise ValueError(
                "restrict needs the weights in the ball, and prior='laplace' lets them leave it. "
                "Leave restrict out, or use prior='uniform'."
            )
    check_choice("kernel", given["kernel"], "auto", "single", "double", "stan")


def _check_priors(given: Settings) -> None:
    for name in SCALARS:
        _check_size(name, given[name], "learn")
    if given["gain_ceiling"] is not None:
        _check_size("gain_ceiling", given["gain_ceiling"], "auto")
    if np.shape(given["prior_medians"]) != (len(SCALARS),):
        raise ValueError(
            f"prior_medians={given['prior_medians']!r} is not allowed: use 'auto', or three "
            "numbers, for the variation, the gain and the noise."
        )
    for median in given["prior_medians"]:
        _check_size("prior_medians", median)
    _check_size("prior_log_sd", given["prior_log_sd"])


def _check_size(name: str, value: Any, *words: str) -> None:
    check_positive(name, value, *words)
    if value not in words and not 1e-30 <= value <= 1e30:
        raise ValueError(
            f"{name}={value!r} would overflow the arithmetic. Keep it between 1e-30 and 1e30, "
            "rescaling y if need be."
        )


def resolve_settings(given: Settings, n_rows: int, n_inputs: int) -> dict[str, Any]:
    """Replace each "auto" by its value. That is saved, so a later release may choose otherwise."""
    automatic = {
        "n_neurons": auto_width(n_rows),
        "prior_medians": list(PRIOR_MEDIANS),
        "gain_ceiling": auto_gain_ceiling(given["replicate"] * (n_inputs + 1)),
    }
    return {
        name: auto if given[name] == "auto" else given[name] for name, auto in automatic.items()
    }


def auto_width(n_rows: int) -> int:
    """Return what `n_neurons="auto"` means; `workflows/tune_defaults.py` is the evidence."""
    for fewer_than, width in _WIDTHS.items():
        if n_rows < fewer_than:
            return width
    return _LONG_TABLE_WIDTH


def auto_gain_ceiling(n_inputs: int) -> float:
    """Return what `gain_ceiling="auto"` means. Under the prior, w.x shrinks as 1 / sqrt(d)."""
    return 20 * float(np.sqrt(n_inputs))
