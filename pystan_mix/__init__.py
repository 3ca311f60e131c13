"""Bayesian regression in Stan that tells you whether to trust it.

The public interface is what this module and `pystan_mix.theory` export; the rest is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Imported on first use, so that `pystan-mix --help` does not wait for scikit-learn and ArviZ.
_HOMES = {
    "Audit": "network.audit.results",
    "Bridged": "network.bridge",
    "Coupling": "network.coupling.joint",
    "Curvature": "network.coupling.curvature",
    "Diagnosis": "core.findings",
    "ExtrapolationWarning": "tables.encoder",
    "Finding": "core.findings",
    "NetworkClassifier": "estimators.network",
    "NetworkRegressor": "estimators.network",
    "OnlineNetworkRegressor": "estimators.online",
    "Regret": "online.regret",
    "StackedClassifier": "estimators.stack",
    "StackedRegressor": "estimators.stack",
    "StanError": "engine.errors",
    "TruncatedGPClassifier": "estimators.gp",
    "TruncatedGPRegressor": "estimators.gp",
    "Truncation": "gp.truncation",
    "bridge_to_lattice": "network.bridge",
    "load": "estimators.registry",
    "parallel_map": "engine.parallel",
}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from pystan_mix.core.findings import Diagnosis as Diagnosis
    from pystan_mix.core.findings import Finding as Finding
    from pystan_mix.engine.errors import StanError as StanError
    from pystan_mix.engine.parallel import parallel_map as parallel_map
    from pystan_mix.estimators.gp import TruncatedGPClassifier as TruncatedGPClassifier
    from pystan_mix.estimators.gp import TruncatedGPRegressor as TruncatedGPRegressor
    from pystan_mix.estimators.network import NetworkClassifier as NetworkClassifier
    from pystan_mix.estimators.network import NetworkRegressor as NetworkRegressor
    from pystan_mix.estimators.online import OnlineNetworkRegressor as OnlineNetworkRegressor
    from pystan_mix.estimators.registry import load as load
    from pystan_mix.estimators.stack import StackedClassifier as StackedClassifier
    from pystan_mix.estimators.stack import StackedRegressor as StackedRegressor
    from pystan_mix.gp.truncation import Truncation as Truncation
    from pystan_mix.network.audit.results import Audit as Audit
    from pystan_mix.network.bridge import Bridged as Bridged
    from pystan_mix.network.bridge import bridge_to_lattice as bridge_to_lattice
    from pystan_mix.network.coupling.curvature import Curvature as Curvature
    from pystan_mix.network.coupling.joint import Coupling as Coupling
    from pystan_mix.online.regret import Regret as Regret
    from pystan_mix.tables.encoder import ExtrapolationWarning as ExtrapolationWarning


def __getattr__(name: str) -> Any:
    if name == "theory":
        return import_module("pystan_mix.theory")
    if name not in _HOMES:
        raise AttributeError(f"module 'pystan_mix' has no attribute {name!r}")
    return getattr(import_module(f"pystan_mix.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "theory"]
