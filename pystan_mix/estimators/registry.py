"""The estimators by name, for saved files and the command line."""

import os

from pystan_mix.estimators import storage
from pystan_mix.estimators.base import Regressor
from pystan_mix.estimators.gp import TruncatedGPRegressor
from pystan_mix.estimators.network import NetworkRegressor
from pystan_mix.estimators.online import OnlineNetworkRegressor

MODELS: dict[str, type[Regressor]] = {
    "network": NetworkRegressor,
    "gp": TruncatedGPRegressor,
    "online": OnlineNetworkRegressor,
}


def load(path: str | os.PathLike[str]) -> Regressor:
    """Return the estimator that `save` wrote. Predicting and reporting need no CmdStan."""
    tree, header = storage.read(path)
    classes = {model.__name__: model for model in MODELS.values()}
    model = classes.get(header["estimator"])
    unknown = set(header["settings"]) - set(model().get_params()) if model else None
    if model is None or unknown:
        raise ValueError(
            f"{path} was saved by a newer pystan-mix: this release does not know "
            f"{', '.join(sorted(unknown or [header['estimator']]))}. Upgrade pystan-mix."
        )
    estimator = model(**header["settings"])
    try:
        estimator._restore(tree, header)
        estimator._n_draws  # noqa: B018 - some estimators restore without looking at their draws
    except KeyError as error:
        raise storage.unreadable(path, error) from None
    return estimator
