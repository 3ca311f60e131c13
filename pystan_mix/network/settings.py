"""Which arguments a `NetworkRegressor` accepts, and what "auto" means among them."""

from typing import Any

from pystan_mix.core.job import Settings
from pystan_mix.families.catalogue import check_family, names_of
from pystan_mix.network.model import PRIOR_MEDIANS, SCALARS, auto_gain_ceiling
from pystan_mix.settings import (
    check_choice,
    check_count,
    check_flag,
    check_fraction,
    check_positive,
)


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
    learned = [name for name in SCALARS if isinstance(given.get(name), str)]
    if given["family"] in names_of("count"):
        learned = [name for name in learned if name != "noise"]
    if given["sampler"] == "mala" and learned:
        raise ValueError(
            f"sampler='mala' needs fixed scalars, but {learned[0]}="
            f"{given[learned[0]]!r}. Give variation, gain and noise as numbers, or use "
            "sampler='gibbs'."
        )
    if given["sampler"] == "mala" and given.get("restrict") is not None:
        raise ValueError(
            f"sampler='mala' cannot take restrict={given['restrict']!r}: the restricted score has "
            "no closed form. Use sampler='gibbs'."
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
    for fewer_than, width in ((100, 8), (250, 16), (500, 32), (2500, 64), (10_000, 128)):
        if n_rows < fewer_than:
            return width
    return 64  # more would leave the automatic budget too few gradients
