"""The families by name, found by listing this folder, and which of them a fit may use."""

import pkgutil
from importlib import import_module
from pathlib import Path

from pystan_mix.core.family import CLASSES, COUNTS, REAL, Family, Support
from pystan_mix.core.job import Job, Settings
from pystan_mix.core.rows import Rows
from pystan_mix.settings import check_choice
from pystan_mix.tables.labels import Labels

SET_BY_ARGUMENT = "Set by the family argument."


def _discovered() -> dict[str, type[Family]]:
    """Return each class of this folder that has a code, in the order of the codes."""
    families = set()
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name == "catalogue":
            continue
        for thing in vars(import_module(f"pystan_mix.families.{module.name}")).values():
            if isinstance(thing, type) and issubclass(thing, Family) and hasattr(thing, "code"):
                families.add(thing)
    return {family.name: family for family in sorted(families, key=lambda family: family.code)}


FAMILIES = _discovered()


def names_like(*supports: Support) -> list[str]:
    """Return the names of the families for the same kind of y: measurements, counts or labels."""
    nouns = {support.noun for support in supports}
    return [name for name, family in FAMILIES.items() if family.support.noun in nouns]


def support_asked(name: str, rows: Rows) -> Support:
    """Return a support of the kind that a regressor's `family` argument means for these rows."""
    if name in FAMILIES:
        return FAMILIES[name].support
    if name == "counts" or rows.exposure is not None:
        return COUNTS
    return REAL


def aiming_at_mean(support: Support) -> str:
    """Return the name of the simplest family on this support whose fit finds the mean."""
    return next(
        name
        for name, family in FAMILIES.items()
        if family.support == support and family.aims_at_mean
    )


def check_family(settings: Settings, *, labels: bool) -> None:
    """Refuse a `family` that this kind of estimator cannot fit."""
    name = settings["family"]
    if labels:
        own = names_like(CLASSES)
        words = ["auto"]
        others = "numbers. Use a regressor, such as NetworkRegressor"
    else:
        own = names_like(REAL, COUNTS)
        words = ["auto", "counts"]
        others = "labels. Use a classifier, such as NetworkClassifier"
    if isinstance(name, str) and name in FAMILIES and name not in own:
        raise ValueError(f"family={name!r} is for {others}.")
    check_choice("family", name, *own, *words)


def candidates(job: Job, rows: Rows) -> tuple[list[Family], str]:
    """Return the families among which to choose, simplest first, and why if there is only one."""
    name = job.settings["family"]
    why = SET_BY_ARGUMENT
    if job.labels and name == "auto":
        name, why = _for_labels(job.labels)
    if name in FAMILIES:
        families = [_shaped(name, job)]
    else:
        rivals = [_shaped(rival, job) for rival in names_like(support_asked(name, rows))]
        families = [family for family in rivals if family.is_candidate(rows)]
    _check_rows(families[0], job, rows)
    return [family for family in families if _supports(family, rows)], why


def _for_labels(labels: Labels) -> tuple[str, str]:
    """Return the name of the family that classes call for, and why."""
    count = len(labels.classes)
    if labels.ordered:
        return "ordinal", f"The target has {count} ordered classes."
    return "bernoulli" if count == 2 else "categorical", f"The target has {count} classes."


def _shaped(name: str, job: Job) -> Family:
    """Return the family, shaped for the job's noise and classes."""
    n_classes = len(job.labels.classes) if job.labels else 0
    return FAMILIES[name](varying=job.settings.get("noise") == "varying", n_classes=n_classes)


def _supports(family: Family, rows: Rows) -> bool:
    try:
        family.check_target(rows.y)
    except ValueError:
        return False
    return True


def _check_rows(family: Family, job: Job, rows: Rows) -> None:
    """Refuse rows, or a noise, that the family cannot take."""
    named = f"family={family.name!r}"
    if rows.exposure is not None and "exposure" not in family.accepts:
        raise ValueError(
            f"An exposure multiplies the mean of a count, but {named} is not for counts. Use "
            "family='counts', or give the exposure as a column of X."
        )
    if rows.censored is not None and "censored" not in family.accepts:
        raise ValueError(
            f"{named} cannot be censored. Leave `censored` out, or use {_accepting('censored')}."
        )
    noise = job.settings.get("noise", "learn")
    if noise != "learn" and "noise" not in family.accepts:
        raise ValueError(
            f"noise={noise!r} means nothing to {named}. Leave it out, or use {_accepting('noise')}."
        )
    if job.labels:
        family.check_classes(job.labels.classes, job.labels.ordered)
    family.check_target(rows.y_by_line)


def _accepting(what: str) -> str:
    return " or ".join(repr(name) for name, family in FAMILIES.items() if what in family.accepts)
