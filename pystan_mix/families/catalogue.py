"""The families by name, found by listing this folder, and which of them a fit may use."""

import pkgutil
from importlib import import_module
from pathlib import Path

from pystan_mix.core.family import Family
from pystan_mix.core.job import Job, Settings
from pystan_mix.core.observations import Observations
from pystan_mix.settings import check_choice
from pystan_mix.tables.names import listed
from pystan_mix.words import warn

_FOUND = {
    thing
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if module.name != "catalogue"
    for thing in vars(import_module(f"pystan_mix.families.{module.name}")).values()
    if isinstance(thing, type) and issubclass(thing, Family) and hasattr(thing, "code")
}
FAMILIES = {kind.name: kind for kind in sorted(_FOUND, key=lambda kind: kind.code)}


def names_of(*kinds: str) -> list[str]:
    """Return the names of the families for measurements, counts or labels."""
    return [name for name, family in FAMILIES.items() if family.kind in kinds]


def check_family(settings: Settings, *, labels: bool) -> None:
    """Refuse a `family` that this kind of estimator cannot fit."""
    name, own = (
        settings["family"],
        names_of("label") if labels else names_of("measurement", "count"),
    )
    if isinstance(name, str) and name in FAMILIES and name not in own:
        kind = "numbers. Use a regressor" if labels else "labels. Use a classifier"
        raise ValueError(
            f"family={name!r} is for {kind}, such as Network{kind.split()[-1].title()}."
        )
    check_choice("family", name, *own, "auto", *["counts"] * (not labels))


def family_named(name: str, job: Job) -> Family:
    """Return the family, shaped for the job's noise and classes."""
    n_classes = len(job.labels.classes) if job.labels else 0
    return FAMILIES[name](job.settings.get("noise") == "varying", n_classes)


def candidates(job: Job, rows: Observations) -> tuple[list[Family], str]:
    """Return the families among which to choose, simplest first, and why if there is only one."""
    name, why = job.settings["family"], "Set by the family argument."
    names = [name]
    if job.labels and name == "auto":
        count = len(job.labels.classes)
        names = ["ordinal" if job.labels.ordered else "bernoulli" if count == 2 else "categorical"]
        why = f"The target has {count} {'ordered ' * job.labels.ordered}classes."
    elif name == "counts" or (name == "auto" and rows.exposure is not None):
        names = names_of("count")
    elif name == "auto":
        names = names_of("measurement")
        if rows.censored is not None:  # the gamma's tails are slow, and it then has no edge
            names.remove("gamma")
    families = [family_named(each, job) for each in names]
    _check_rows(families[0], job, rows)
    return [family for family in families if _supports(family, rows)], why


def _supports(family: Family, rows: Observations) -> bool:
    try:
        family.check_target(rows.y)
    except ValueError:
        return False
    return True


def _check_rows(family: Family, job: Job, rows: Observations) -> None:
    named, measured = (
        f"family={family.name!r}",
        f"use {' or '.join(map(repr, names_of('measurement')))}",
    )
    if rows.exposure is not None and family.kind != "count":
        raise ValueError(
            f"An exposure multiplies the mean of a count, but {named} is not for counts. Use "
            "family='counts', or give the exposure as a column of X."
        )
    if rows.censored is not None and family.kind != "measurement":
        raise ValueError(f"{named} cannot be censored. Leave `censored` out, or {measured}.")
    if (noise := job.settings.get("noise", "learn")) != "learn" and family.kind != "measurement":
        raise ValueError(f"noise={noise!r} means nothing to {named}. Leave it out, or {measured}.")
    if family.name == "bernoulli" and family.n_classes != 2:
        raise ValueError(
            f"{named} is for two classes, and y has {family.n_classes}. Use 'categorical', or "
            "'ordinal' if they are in order."
        )
    names = job.labels.classes if job.labels and not job.labels.ordered else []
    if family.name == "ordinal" and len(names) > 2 and isinstance(names[0], str):
        warn(
            f"The classes are taken in alphabetical order: {listed(names)}. For another, give y as "
            "an ordered pandas category, or use --levels.",
            stacklevel=6,
        )
    family.check_target(rows.y_by_line)
