"""Which arguments a `NetworkRegressor` accepts, and what "auto" means among them."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pystan_mix.network.model import PRIOR_MEDIANS, SCALARS, auto_gain_ceiling
from pystan_mix.settings import check_choice, check_count, check_fraction, check_positive
from pystan_mix.tables.repeats import resolve_repeats

if TYPE_CHECKING:
    from pystan_mix.estimators.network import NetworkRegressor


class Resolved(NamedTuple):
    """These are saved with a fit, so a later release may choose otherwise."""

    n_neurons: int
    prior_medians: list[float]
    gain_ceiling: float | None
    repeats: str


def check_settings(model: "NetworkRegressor") -> None:
    """Check what can be judged without a table. `Network` checks the model's own numbers."""
    check_count("n_neurons", model.n_neurons, "auto")
    check_choice("sampler", model.sampler, "auto", "gibbs", "mala", "direct")
    check_choice("trajectory", model.trajectory, "auto", "nuts", "fixed")
    check_choice("repeats", model.repeats, "auto", "once", "keep")
    if model.gain_ceiling is not None:
        check_positive("gain_ceiling", model.gain_ceiling, "auto")
    check_count("replicate", model.replicate)
    check_count("max_depth", model.max_depth, "auto")
    check_fraction("target_acceptance", model.target_acceptance)
    if model.overrelaxation != 0:
        check_fraction("overrelaxation", model.overrelaxation)
    check_count("inner_draws", model.inner_draws, least=8)
    learned = [name for name in SCALARS if isinstance(getattr(model, name), str)]
    if model.sampler == "mala" and learned:
        raise ValueError(
            f"sampler='mala' needs fixed scalars, but {learned[0]}="
            f"{getattr(model, learned[0])!r}. Give variation, gain and noise as numbers, or use "
            "sampler='gibbs'."
        )
    if model.sampler == "mala" and model.restrict is not None:
        raise ValueError(
            f"sampler='mala' cannot take restrict={model.restrict!r}: the restricted score has "
            "no closed form. Use sampler='gibbs'."
        )


def resolve_settings(given: dict[str, Any], inputs: np.ndarray, y: np.ndarray) -> Resolved:
    """Replace each "auto" by its value for these rows."""

    def chosen(name: str, automatic: Any) -> Any:
        return automatic if given[name] == "auto" else given[name]

    return Resolved(
        chosen("n_neurons", auto_width(len(y))),
        chosen("prior_medians", list(PRIOR_MEDIANS)),
        chosen("gain_ceiling", auto_gain_ceiling(given["replicate"] * (inputs.shape[1] + 1))),
        resolve_repeats(given["repeats"], given["noise"], inputs, y),
    )


def auto_width(n_rows: int) -> int:
    """Return what `n_neurons="auto"` means; `workflows/tune_defaults.py` is the evidence."""
    for fewer_than, width in ((100, 8), (250, 16), (500, 32), (2500, 64), (10_000, 128)):
        if n_rows < fewer_than:
            return width
    return 64  # more would leave the automatic budget too few gradients
