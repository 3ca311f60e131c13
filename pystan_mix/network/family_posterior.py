"""A fitted network under any family, with its trend and relevances."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pystan_mix.core.findings import Finding
from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.observations import Observations
from pystan_mix.core.parameters import Parameters, arrays
from pystan_mix.core.posterior import Predictor
from pystan_mix.core.predictive import Predictive
from pystan_mix.engine.chains import Draws
from pystan_mix.latent.line import line_sds
from pystan_mix.network.family import FamilyNetwork
from pystan_mix.network.limits import check_coupled
from pystan_mix.network.posterior import NetworkPosterior

_PREDICTION_DRAWS = 1500  # their Monte Carlo error is a few hundredths of a posterior sd
_NETWORK_SETTINGS = ("activation", "variation", "gain", "rho", "kernel", "prior_log_sd")


@dataclass(frozen=True, eq=False)
class FamilyNetworkPosterior(NetworkPosterior):
    """Its tree has each learned scalar by name, "trend" (output, input) and "relevance"."""

    @cached_property
    def network(self) -> FamilyNetwork:
        return self.network_on(self.observations)

    def network_on(self, rows: Observations) -> FamilyNetwork:
        settings, chosen = self.job.settings, self.chosen
        rows = rows.merged(once=chosen["repeats"] == "once")
        X, likelihood = (
            self.design(np.clip(rows.inputs, -1, 1)),
            Likelihood.of(self.family, self.target, rows),
        )
        network = FamilyNetwork(
            X,
            likelihood.y,
            noise="learn" if self.family.varying else settings.get("noise", "learn"),
            **{name: chosen[name] for name in ("n_neurons", "gain_ceiling", "prior_medians")},
            **{name: settings[name] for name in _NETWORK_SETTINGS},
            likelihood=likelihood,
            line_sds=line_sds(X[:, 1:], self.family)[: X.shape[1] * chosen["trend"]],
            laplace=settings["prior"] == "laplace",
            relevance=settings["prior"] == "relevance",
            bent=chosen.get("bent", False),
        )
        if settings.get("restrict") is not None:
            raise ValueError(
                "restrict is for the paper's own model, under plain normal noise. Leave it out."
            )
        check_coupled(network, settings["sampler"])
        return network

    def learned_variables(self, scalars: np.ndarray) -> dict[str, Any]:
        network = self.network
        (positive, line), count = (
            network.split(scalars),
            len(network.scalars.names) - network.n_relevances,
        )
        found: Any = {
            network.scalars.names[i]: ((), positive[..., i])
            for i in np.flatnonzero(network.learned[:count])
        }
        if network.n_relevances:
            found["relevance"] = ("input",), np.insert(positive[..., count:], 0, 1, axis=-1)
        return found | ({"trend": (("output", "input"), line)} if len(network.line_sds) else {})

    @cached_property
    def parameters(self) -> Parameters:
        scalars = self.network.scalars
        pairs = zip(
            scalars.names[: len(scalars.names) - self.network.n_relevances],
            scalars.centre,
            strict=False,
        )
        return Parameters.from_tree(self.tree, dict(pairs))

    def _scalars(self, drawn: Parameters) -> np.ndarray:
        network, shape = self.network, drawn["weights"].shape[:2]
        names = network.scalars.names[: len(network.scalars.names) - network.n_relevances]
        parts = [drawn[name][..., None] for name in names]
        parts += [drawn["relevance"][..., 1:]] if network.n_relevances else []
        parts += (
            [drawn["trend"].reshape(*shape, network.line_sds.size)] if len(network.line_sds) else []
        )
        return np.concatenate(parts, axis=-1)

    def stored_draws(self) -> Draws:
        drawn, statistics = self.parameters, arrays(self.tree, "sample_stats")
        return {"weights": drawn["weights"], "scalars": self._scalars(drawn), **statistics}

    def identified(self) -> dict[str, np.ndarray]:
        """The trend is not: the network can take over any part of it."""
        drawn = self.parameters
        found = {
            name.replace("_", " "): drawn[name] for name in drawn.learned if drawn[name].ndim == 2
        }
        return found | (
            {"relevances": drawn["relevance"][..., 1:]} if self.network.n_relevances else {}
        )

    def latent(self, inputs: np.ndarray, every: int = 1) -> np.ndarray:
        drawn = self.parameters.thinned(every)
        return self.network.latent(self.design(inputs), drawn["weights"], self._scalars(drawn))

    def predictor(self) -> Predictor:
        drawn = self.parameters.thinned(
            self.every(self.chosen.get("prediction_draws", _PREDICTION_DRAWS))
        )
        weights, scalars = drawn.pooled("weights"), np.concatenate(self._scalars(drawn))

        def predictor(inputs: np.ndarray) -> Predictive:
            f = self.network.latent(self.design(inputs), weights, scalars)
            return self.mixture(np.ascontiguousarray(f.mT), self.network.given(scalars))

        return predictor

    def _reach_findings(self) -> list[Finding]:
        return []  # a trend, or a link, takes f where the network alone cannot

    def header(self) -> dict[str, Any]:
        return super().header() | {"model": "family network"}
