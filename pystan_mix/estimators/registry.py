"""The estimators by name, for saved files and the command line."""

import os

from pystan_mix.estimators.base import Regressor, UnknownSetting, restored
from pystan_mix.estimators.gp import TruncatedGPRegressor
from pystan_mix.estimators.network import NetworkRegressor
from pystan_mix.estimators.online import OnlineNetworkRegressor
from pystan_mix.estimators.stack import StackedRegressor
from pystan_mix.storage import files as storage

MODELS: dict[str, type[Regressor]] = {
    "network": NetworkRegressor,
    "gp": TruncatedGPRegressor,
    "online": OnlineNetworkRegressor,
    "stack": StackedRegressor,
}


def load(path: str | os.PathLike[str]) -> Regressor:
    """Return the estimator that `save` wrote. Predicting and reporting need no CmdStan."""
    try:
        return restored(MODELS.values(), *storage.read(path))
    except UnknownSetting as unknown:
        raise ValueError(
            f"{path} was saved by a newer pystan-mix: this release does not know {unknown}. "
            "Upgrade pystan-mix."
        ) from None
    except (LookupError, TypeError, AttributeError) as error:
        raise storage.unreadable(path, error) from None
