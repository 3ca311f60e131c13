"""Cures that can be pasted, in Python or on the command line, for the model at hand."""

from typing import Any

from pystan_mix.core.job import Settings

_LEARNABLE = ("noise", "amplitude", "length_scale", "variation", "gain")


def use(settings: Settings, **changes: Any) -> str:
    """Say to change some arguments. A model that does not take them gives way to the GP."""
    python = ", ".join(f"{name}={value!r}" for name, value in changes.items())
    flags = " ".join(
        f"--family {value}" if name == "family" else f"--set {name}={value}"
        for name, value in changes.items()
    )
    # Only a model with families has noise that varies.
    needed = {*changes, *["family"] * (changes.get("noise") == "varying")}
    if needed <= settings.keys():
        return f"Use {python} ({flags})."
    return f"Use TruncatedGPRegressor({python}) (--model gp {flags})."


def fixed(settings: Settings) -> list[str]:
    """Return the scales that were given as numbers, and could be learned."""
    return [name for name in _LEARNABLE if not isinstance(settings.get(name, ""), str)]


def more_flexible(settings: Settings) -> str:
    """Say how to let a model follow what it has missed."""
    if names := fixed(settings):
        return use(settings, **dict.fromkeys(names, "learn"))
    if "estimators" in settings:
        return "Use the default members, which include the linear model, with effort=1 or more."
    return "Use the stack (--model stack), which includes the linear model."
