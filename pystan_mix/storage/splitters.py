"""A splitter is saved as its description, such as "KFold(n_splits=3, ...)", which is never run."""

import ast
from typing import Any

from sklearn import model_selection


def splitter_from(description: str) -> Any:
    """Return the scikit-learn splitter so described.

    Any other stays a description, which a new fit refuses rather than use other folds unasked.
    """
    try:
        call: Any = ast.parse(description, mode="eval").body
        kind = getattr(model_selection, call.func.id)
        arguments = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
        is_splitter = isinstance(kind, type) and hasattr(kind, "get_n_splits")
        return kind(**arguments) if is_splitter else description
    except (AttributeError, SyntaxError, TypeError, ValueError):
        return description
