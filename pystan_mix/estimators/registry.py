"""The estimators by name, for saved files and the command line."""

import os
from typing import Any

from pystan_mix.estimators.gp import TruncatedGPClassifier, TruncatedGPRegressor
from pystan_mix.estimators.jobs import rebuilt
from pystan_mix.estimators.network import NetworkClassifier, NetworkRegressor
from pystan_mix.estimators.online import OnlineNetworkRegressor
from pystan_mix.estimators.stack import StackedClassifier, StackedRegressor
from pystan_mix.storage import files, saved

# These are the choices of --model.
MODELS: dict[str, Any] = {
    "network": NetworkRegressor,
    "gp": TruncatedGPRegressor,
    "online": OnlineNetworkRegressor,
    "stack": StackedRegressor,
}
# A target of labels gets the classifier of the same model.
CLASSIFIERS: dict[type, Any] = {
    StackedRegressor: StackedClassifier,
    NetworkRegressor: NetworkClassifier,
    TruncatedGPRegressor: TruncatedGPClassifier,
}


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved fit, from this release or any earlier one.

    Args:
        path: A file that `save`, a checkpoint or `pystan-mix fit` wrote.

    Returns:
        The fitted estimator. Predicting and reporting need no CmdStan.
    """
    return load_with_verdict(path)[0]


def load_with_verdict(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Any] | None]:
    """Return also the "level" and the "findings" of its verdict, if they were saved with it."""
    try:
        tree, header = files.read(path)
        return rebuilt(saved.restore(tree, header)), header["verdict"]
    except saved.UnknownSetting as unknown:
        raise ValueError(
            f"{path} was saved by a newer pystan-mix: this release does not know {unknown}. "
            "Upgrade pystan-mix."
        ) from None
    except (LookupError, TypeError, AttributeError) as error:
        raise files.unreadable(path, error) from None
