"""Turn the command line's words into an estimator."""

import ast
import difflib
from collections.abc import Iterable
from typing import Any

from pystan_mix.estimators.base import Regressor
from pystan_mix.estimators.registry import MODELS
from pystan_mix.settings import check_choice

_WORDS = {"true": True, "false": False, "none": None}


def build_estimator(model: str, assignments: Iterable[str], seed: int | None) -> Regressor:
    check_choice("--model", model, *MODELS)
    estimator = MODELS[model]()
    known = estimator.get_params()
    settings: dict[str, Any] = {"random_state": 0}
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
    return estimator.set_params(**settings)


def _value(text: str) -> Any:
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _WORDS.get(text.lower(), text)
    return list(value) if isinstance(value, tuple) else value
