"""Turn the command line's words into an estimator."""

import ast
import difflib
from collections.abc import Iterable
from typing import Any, NamedTuple

from sklearn.base import is_classifier

from pystan_mix.commands.request import FitRequest
from pystan_mix.core.job import Settings
from pystan_mix.estimators.registry import CLASSIFIERS, MODELS
from pystan_mix.families.catalogue import LABELS
from pystan_mix.settings import check_choice
from pystan_mix.words import warn

# Python's constants may be typed in any case.
_CONSTANTS = {"true": True, "false": False, "none": None}


class _TypedSetting(NamedTuple):
    """One of the estimator's arguments, with the words that set it, for an error to quote."""

    words: str
    name: str
    value: Any


def given_settings(
    assignments: Iterable[str],
    seed: int | None,
    family: str | None,
    weighting: str | None = None,
    formula: str | None = None,
    zeros: bool | None = None,
) -> dict[str, Any]:
    """Return the estimator's arguments that were typed. None may have two values."""
    typed = []
    if seed is not None:
        typed.append(_TypedSetting(f"--seed {seed}", "random_state", seed))
    if family is not None:
        typed.append(_TypedSetting(f"--family {family}", "family", family))
    if weighting is not None:
        typed.append(_TypedSetting(f"--weighting {weighting}", "weighting", weighting))
    if formula is not None:
        typed.append(_TypedSetting(f"--formula {formula!r}", "formula", formula.strip()))
    if zeros is not None:
        typed.append(_TypedSetting("--zeros" if zeros else "--no-zeros", "zeros", zeros))
    typed.extend(_parse_assignment(assignment) for assignment in assignments)

    settings: dict[str, Any] = {}
    set_by: dict[str, str] = {}
    for words, name, value in typed:
        if name in settings and settings[name] != value:
            raise ValueError(f"{set_by[name]} and {words} give {name} two values. Choose one.")
        settings[name] = value
        set_by[name] = words
    return settings


def build_estimator(model: str, settings: Settings) -> Any:
    """Return the model with these arguments, each of which it must have."""
    check_choice("--model", model, *MODELS)
    estimator = MODELS[model](random_state=0)
    defaults = estimator.get_params()
    if "family" in settings and "family" not in defaults:
        raise ValueError(
            f"The {model} model has only normal noise. Drop --family, or choose another --model."
        )
    if "zeros" in settings and "zeros" not in defaults:
        raise ValueError(
            f"The {model} model has only normal noise. Drop --zeros, or choose another --model."
        )
    if "formula" in settings and "formula" not in defaults:
        raise ValueError(
            f"The {model} model is the paper's network alone, and takes no formula. Leave it out, "
            "or choose another --model."
        )
    for name in settings:
        if name not in defaults:
            hint = _spelling_hint(name, list(defaults))
            if name in MODELS["network"]().get_params():
                hint = "The network has: add --model network."
            raise ValueError(f"--set {name}: the {model} model has no such argument. {hint}")
    estimator.set_params(**settings)
    unused = _unused_arguments(defaults | dict(settings))
    for name in settings:
        if name in unused:
            warn(f"--set {name} has no effect, since {unused[name]}.")
    if settings.get("family") in LABELS:
        return as_classifier(estimator)
    return estimator


def _spelling_hint(name: str, known_names: list[str]) -> str:
    nearest = difflib.get_close_matches(name, known_names, n=1)
    if nearest:
        return f"Did you mean {nearest[0]}?"
    return f"It has {', '.join(known_names)}."


def _unused_arguments(arguments: Settings) -> dict[str, str]:
    """Return the arguments that the others leave without effect, each with the reason."""
    unused = {}
    if arguments.get("max_time") != "auto":
        unused["effort"] = "a number for max_time replaces the budget that it multiplies"
    if "auto" not in (arguments.get("warmup"), arguments.get("draws")):
        for name in ("max_time", "effort"):
            unused[name] = "numbers for warmup and draws fix the run's length"
    if arguments.get("method") == "exact":
        for name in ("chains", "warmup", "max_time"):
            unused[name] = "method=exact runs no chains"
    if arguments.get("covariance") != "squared_exponential":
        unused["design_precision"] = "it is only for covariance=squared_exponential"
    if arguments.get("sampler") != "gibbs":
        unused["overrelaxation"] = "it is only for sampler=gibbs"
    if arguments.get("sampler") == "mala":
        unused["trajectory"] = "sampler=mala has no choice of trajectory"
    else:
        unused["inner_draws"] = "it is only for sampler=mala"
    if arguments.get("prior") == "lattice":
        unused["max_depth"] = "prior=lattice does not use NUTS"
    else:
        unused["resolution"] = "it is only for prior=lattice"
    return unused


def check_options_apply(model: str, settings: Settings, request: FitRequest) -> None:
    """Refuse the options of `fit` that this model, with these settings, would ignore."""
    if request.audit and model != "network":
        raise ValueError(
            f"--audit is for the network, and the {model} model has no audit. Leave it out, or "
            "use --model network."
        )
    if model == "online" and request.roles:
        raise ValueError(
            "The online model takes plain rows in order. Choose another --model for these options."
        )
    if request.levels and request.wants_numbers:
        raise ValueError(
            f"--levels orders labels, but --family {request.family} is for numbers. Choose one."
        )
    if "weighting" in settings and "sample_weight" not in request.roles:
        raise ValueError("--weighting says what the weights mean. Add --weights COLUMN.")
    if "time" in request.roles and settings.get("cv") is not None:
        raise ValueError("--time and --set cv both say which rows to hold out. Choose one.")


def as_classifier(estimator: Any, target: str = "the target") -> Any:
    """Return the same model for labels, with the settings that were given."""
    if is_classifier(estimator):
        return estimator
    if type(estimator) not in CLASSIFIERS:
        raise ValueError(
            f"Column {target!r} holds labels, which this model cannot fit. Choose another --model."
        )
    regressor_type = type(estimator)
    classifier = CLASSIFIERS[regressor_type]()
    defaults = regressor_type().get_params()
    arguments = estimator.get_params(deep=False)
    given = {name: value for name, value in arguments.items() if value != defaults[name]}
    for name in given:
        if name not in classifier.get_params():
            raise ValueError(f"--set {name} means nothing for a target of labels. Leave it out.")
    return classifier.set_params(**given)


def _parse_assignment(assignment: str) -> _TypedSetting:
    """Read the ARGUMENT=VALUE that follows --set."""
    if "=" not in assignment:
        raise ValueError(f"--set {assignment} has no value. Write --set ARGUMENT=VALUE.")
    name, text = assignment.split("=", maxsplit=1)
    name = name.strip()
    value = _parse_value(text.strip())
    if name == "formula" and not isinstance(value, str | None):
        value = text.strip()  # The formula 1 is text, and no number.
    return _TypedSetting(f"--set {assignment}", name, value)


def _parse_value(text: str) -> Any:
    """Read a Python literal. Anything else is taken as a word, so that words need no quotes."""
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError, RecursionError):
        return _CONSTANTS.get(text.lower(), text)
    # Values with commas between them, such as 4,16, read as a tuple but are meant as a list.
    return list(value) if isinstance(value, tuple) else value
