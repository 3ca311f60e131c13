"""Turn the command line's words into an estimator."""

import ast
import difflib
from collections.abc import Iterable
from typing import Any

from sklearn.base import is_classifier

from pystan_mix.estimators.registry import CLASSIFIERS, MODELS
from pystan_mix.families.catalogue import names_of
from pystan_mix.settings import check_choice

_WORDS = {"true": True, "false": False, "none": None}


def build_estimator(
    model: str, assignments: Iterable[str], seed: int | None, family: str | None = None
) -> Any:
    check_choice("--model", model, *MODELS)
    estimator = MODELS[model]()
    known = estimator.get_params()
    settings: dict[str, Any] = {"random_state": 0}
    if family and "family" not in known:
        raise ValueError(
            f"The {model} model has only normal noise. Drop --family, or choose another --model."
        )
    assignments = [*assignments, *[f"family={family}"] * bool(family)]
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise ValueError(f"--set {assignment} has no value. Write --set ARGUMENT=VALUE.")
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {nearest[0]}?" if nearest else f"It has {', '.join(known)}."
            raise ValueError(f"--set {name}: the {model} model has no such argument. {hint}")
        settings[name] = _value(text)
    if seed is not None:
        settings["random_state"] = seed
    estimator.set_params(**settings)
    return as_classifier(estimator) if settings.get("family") in names_of("label") else estimator


def as_classifier(estimator: Any, target: str = "the target") -> Any:
    """Return the same model for labels, with the settings that were given."""
    if is_classifier(estimator):
        return estimator
    if type(estimator) not in CLASSIFIERS:
        raise ValueError(
            f"Column {target!r} holds labels, which this model cannot fit. Choose another --model."
        )
    classifier, defaults = CLASSIFIERS[type(estimator)](), type(estimator)().get_params()
    given = {k: v for k, v in estimator.get_params(deep=False).items() if v != defaults[k]}
    if unfit := [name for name in given if name not in classifier.get_params()]:
        raise ValueError(f"--set {unfit[0]} means nothing for a target of labels. Leave it out.")
    return classifier.set_params(**given)


def _value(text: str) -> Any:
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _WORDS.get(text.lower(), text)
    return list(value) if isinstance(value, tuple) else value
