"""Cures that can be pasted, in Python or on the command line, for the model at hand."""

import math
from collections.abc import Collection
from typing import Any

from pystan_mix.core.family import COUNTS, Family
from pystan_mix.core.findings import Diagnosis
from pystan_mix.core.job import Settings
from pystan_mix.diagnostics.convergence import MAX_RHAT, MIN_ESS, STUCK_RHAT

_LEARNABLE = ("noise", "amplitude", "length_scale", "variation", "gain")


def use(settings: Settings, **changes: Any) -> str:
    """Say to change some arguments. A model that does not take them gives way to the GP."""
    python = ", ".join(f"{name}={value!r}" for name, value in changes.items())
    flags = " ".join(
        f"--family {value}" if name == "family" else f"--set {name}={value}"
        for name, value in changes.items()
    )
    needed = set(changes)
    if changes.get("noise") == "varying":  # only a model with families has that
        needed.add("family")
    if needed <= settings.keys():
        return f"Use {python} ({flags})."
    return f"Use TruncatedGPRegressor({python}) (--model gp {flags})."


def other_family(settings: Settings, name: str) -> str:
    """Say how to fit another family. A stack's members that are estimators keep their own."""
    members = settings.get("estimators")
    if isinstance(members, list) and all(map(_is_estimator, members)):
        return f"Add a member with family={name!r}, or use the default members."
    if settings.get("family") == name:
        return no_better_family(settings)
    return use(settings, family=name)


def _is_estimator(member: Any) -> bool:
    return isinstance(member[-1] if isinstance(member, list) else member, dict)


def no_better_family(settings: Settings) -> str:
    """Say what is left when the families have been compared already."""
    if "estimators" in settings:
        return (
            "The families have been compared already. Look for wrong values of y, a missing "
            "column, or a mass of equal values such as zeros."
        )
    return (
        "The families have been compared already. Use the stack (--model stack), which mixes them."
    )


def calibration_needs_flexibility(
    settings: Settings, family: Family, tried: Collection[str]
) -> bool:
    """Tell whether forecasts that are off call for a more flexible model, and no other family."""
    if "noise" in fixed(settings):
        return True
    return bool(family.n_classes) and (family.looser is None or family.looser in tried)


def for_miscalibration(settings: Settings, family: Family, tried: Collection[str]) -> str:
    """Say how to mend forecasts that are off, with nothing that this fit has done already."""
    if calibration_needs_flexibility(settings, family, tried):
        return more_flexible(settings)
    if family.n_classes:
        return other_family(settings, str(family.looser))
    if len(tried) > 1:
        return no_better_family(settings)
    return other_family(settings, "counts" if family.support == COUNTS else "auto")


def longer(settings: Settings, sampling: Diagnosis, steps: int | None) -> str:
    """Say how many draws a chain needs, from its `steps` so far; nothing if length is no cure."""
    rhat = sampling.max_rhat
    ess = sampling.min_ess
    if steps is None or rhat is None or not ess or rhat > STUCK_RHAT:
        return ""
    factor = max((rhat - 1) / (MAX_RHAT - 1), MIN_ESS / ess)
    if factor <= 1:
        return ""
    # Three times what would just do, since both figures are noisy.
    return use(settings, draws=100 * math.ceil(3 * factor * steps / 100))


def fixed(settings: Settings) -> list[str]:
    """Return the scales that were given as numbers, and could be learned."""
    return [name for name in _LEARNABLE if not isinstance(settings.get(name, ""), str)]


def more_flexible(settings: Settings) -> str:
    """Say how to let a model follow what it has missed."""
    names = fixed(settings)
    if names:
        return use(settings, **dict.fromkeys(names, "learn"))
    if settings.get("estimators") == "auto" and settings["effort"] >= 1:
        return (
            "The default members have been tried. Look for wrong values of y, or a missing column."
        )
    if "estimators" in settings:
        return "Use the default members, which include the linear model, with effort=1 or more."
    return "Use the stack (--model stack), which includes the linear model."
