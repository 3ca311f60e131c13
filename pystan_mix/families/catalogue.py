"""The families by name, found by listing this folder, and which of them a fit may use."""

import pkgutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from pystan_mix.core.family import CLASSES, COUNTS, Family, Support
from pystan_mix.core.job import Job, Settings
from pystan_mix.core.rows import Rows
from pystan_mix.families.zeros import WithZeros
from pystan_mix.settings import check_choice, check_flag
from pystan_mix.tables.labels import Labels

SET_BY_ARGUMENT = "Set by the family argument."
_SMALL_COUNT = 10  # below this, that y is whole matters more than its shape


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
LABELS = [name for name, family in FAMILIES.items() if family.support == CLASSES]
NUMBERS = [name for name in FAMILIES if name not in LABELS]


def aiming_at_mean(support: Support) -> str | None:
    """Return the name of the simplest family within these bounds whose fit finds the mean."""
    for name, kind in FAMILIES.items():
        if kind.aims_at_mean and kind().support == replace(support, atoms=()):
            return name
    return None


def check_family(settings: Settings, *, labels: bool) -> None:
    """Refuse a `family` that this kind of estimator cannot fit."""
    name = settings["family"]
    if labels:
        own = LABELS
        words = ["auto"]
        others = "numbers. Use a regressor, such as NetworkRegressor"
    else:
        own = NUMBERS
        words = ["auto", "counts"]
        others = "labels. Use a classifier, such as NetworkClassifier"
    if isinstance(name, str) and name in FAMILIES and name not in own:
        raise ValueError(f"family={name!r} is for {others}.")
    check_choice("family", name, *own, *words)
    check_flag("zeros", settings.get("zeros", "auto"), "auto")


def candidates(job: Job, rows: Rows) -> tuple[list[Family], str]:
    """Return the families among which to choose, preferred first, and why if there is only one."""
    name = job.settings["family"]
    why = SET_BY_ARGUMENT
    if job.labels and name == "auto":
        name, why = _for_labels(job.labels)
    if name in FAMILIES:
        rivals = _versions(name, job, rows)[:1]
    else:
        rivals = _rivals(name, job, rows)
        why = "No other family can take these rows."
    families = [family for family in rivals if _takes(family, job, rows)]
    if not families:
        # The error is that of the family which comes nearest.
        accepted = [family for family in rivals if family.accepts >= _needs(job, rows)]
        _check_rows((accepted or rivals)[0], job, rows)
    if families[0].name == "binomial" and rows.trials is None and _chooses(job):
        return families[:1], "The target is 0 or 1 in every row."
    return families, why


def looks_counted(rows: Rows) -> bool:
    """Tell whether y is more like a count than like a measurement that was rounded."""
    y = rows.y[rows.y > 0]
    if not len(y) or (y % 1).any():
        return False
    return rows.units is not None or bool(np.quantile(y, 0.25) <= _SMALL_COUNT)


def _rivals(word: str, job: Job, rows: Rows) -> list[Family]:
    """Return all that "auto" or "counts" may mean, in the order of preference."""
    names = [name for name in NUMBERS if word == "auto" or FAMILIES[name].support == COUNTS]
    versions = [family for name in names for family in _versions(name, job, rows)]
    is_counted = looks_counted(rows)

    def rank(family: Family) -> tuple[float, ...]:
        """Whole numbers come first if y looks counted; and then the simplest and quickest."""
        is_other_kind = family.support.discrete != is_counted
        is_for_successes = "trials" in family.accepts
        tail_seconds = 0.0 if rows.censored is None else family.tail_seconds
        return is_other_kind, not is_for_successes, family.zeros, tail_seconds

    return sorted((family for family in versions if family.is_candidate(rows)), key=rank)


def _for_labels(labels: Labels) -> tuple[str, str]:
    """Return the name of the family that classes call for, and why."""
    count = len(labels.classes)
    if labels.ordered:
        return "ordinal", f"The target has {count} ordered classes."
    return "bernoulli" if count == 2 else "categorical", f"The target has {count} classes."


def _versions(name: str, job: Job, rows: Rows) -> list[Family]:
    """Return the family without and with a function for its zeros, as far as `zeros` allows."""
    n_classes = len(job.labels.classes) if job.labels else 0
    plain = FAMILIES[name](varying=job.settings.get("noise") == "varying", n_classes=n_classes)
    alone = plain.suited_to(rows.y)
    zeros = job.settings.get("zeros", "auto")
    if zeros is False or "zeros" not in plain.accepts:
        return [alone]
    with_zeros = WithZeros.of(plain.suited_to(rows.y[rows.y != 0]))
    if zeros is True:
        return [with_zeros]
    # A bound at zero says that y goes on below it.
    is_zero = rows.y == 0 if rows.censored is None else (rows.y == 0) & (rows.censored == 0)
    if not is_zero.any():
        return [alone]
    return [alone, with_zeros] if alone.support.has_ties else [with_zeros]


def _needs(job: Job, rows: Rows) -> set[str]:
    """Return what a family must accept."""
    needs = set(rows.extras) - {"weights"}
    if job.settings.get("noise", "learn") != "learn":
        needs.add("noise")
    if job.settings.get("zeros") is True:
        needs.add("zeros")
    return needs


def _takes(family: Family, job: Job, rows: Rows) -> bool:
    try:
        _check_rows(family, job, rows)
    except ValueError:
        return False
    return True


def _check_rows(family: Family, job: Job, rows: Rows) -> None:
    """Refuse rows, or settings, that the family cannot take."""
    named = f"family={family.name!r}"
    refusals = {
        "trials": f"{named} is not for successes. Leave `trials` out",
        "exposure": f"{named} takes no exposure. Give that as a column of X",
        "censored": f"{named} cannot be censored. Leave `censored` out",
        "noise": f"noise={job.settings.get('noise')!r} means nothing to {named}. Leave it out",
        "zeros": f"zeros=True means nothing to {named}. Leave it out",
    }
    if rows.trials is not None and rows.exposure is not None:
        raise ValueError("`trials` and `exposure` both say how large a row is. Give only one.")
    for need, refusal in refusals.items():
        if need in _needs(job, rows) - family.accepts:
            raise ValueError(f"{refusal}, or use {_accepting(need)}.")
    is_all_zero = not ((rows.y > 0) | (rows.y < 0)).any()  # NaN marks a gap
    if job.labels:
        family.check_classes(job.labels.classes, job.labels.ordered)
    elif is_all_zero and (family.support.lowest == 0 or _chooses(job)):
        raise ValueError(
            f"y is 0 in every one of the {len(rows.labelled()):,} rows, so there is nothing to "
            "fit. Check that it is the right column, or give rows in which it is above zero."
        )
    family.check_target(rows.by_line(rows.y), rows.by_line(rows.trials))
    if job.pooled_with and not family.support.pools_with(job.pooled_with):
        raise ValueError(
            f"{named} cannot be pooled with the rest of this stack, since one gives some values a "
            "probability where the other has a density. Give the stack and its members families "
            "of one kind."
        )


def _chooses(job: Job) -> bool:
    return job.settings["family"] not in FAMILIES


def _accepting(what: str) -> str:
    return " or ".join(repr(name) for name, family in FAMILIES.items() if what in family.accepts)
