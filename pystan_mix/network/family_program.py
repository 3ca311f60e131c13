"""`network_family.stan`, which holds every other network: both its posterior and w given xi."""

import numpy as np

from pystan_mix.engine.build import Program, kernel_program
from pystan_mix.engine.stan import Data
from pystan_mix.network.neurons import evaluate
from pystan_mix.network.program import (
    SLOWDOWN,
    TOLERANCE,
    Condition,
    Launch,
    NetworkProgram,
    Position,
)
from pystan_mix.network.split import Split


class FamilyProgram(NetworkProgram):
    """Stan samples the linear part of a network plus its line, and gives the line's own afterwards.

    So the scalars of a sampler's state hold the first, and those of its draws the second.
    """

    takes_copies = False

    @property
    def direct(self) -> Program:
        return kernel_program("network_family", self.network.kernel)

    @property
    def conditional(self) -> Program:
        return self.direct

    def direct_data(self) -> Data:
        network = self.network
        guide = network.guide
        # The tolerance is in units of any noise, and a row's information makes up the rest.
        information = guide.information.mean()
        if network.family.noise_parameter:
            information = network.likelihood.weights.mean()
        own = Data.of(
            n_relevances=network.n_relevances,
            gain_penalty=network.gain_penalty,
            p=len(network.line_sds),
            line_sd=network.line_sds,
            q=guide.q,
            line_root=guide.roots,
            line_scale=guide.scales,
            line_follow=guide.padded_follows(),
            projection=guide.projections,
            information=guide.information,
            tolerance=TOLERANCE[network.kernel] / np.sqrt(max(information, 1e-3)),
            rho=0,
            Xt_xi=[],
        )
        of_model = network.likelihood.data() | guide.terms.data() | network.priors.data()
        return of_model | self._network_data() | own

    def conditional_data(self, with_trend: bool) -> Data:
        alone = self.network.fixed_at(self.network.centre)
        if not with_trend:
            return FamilyProgram(alone).direct_data()
        return self.direct_data() | alone.guide.terms.data() | alone.priors.data()

    def conditional_launch(self, condition: Condition, at: Position, with_trend: bool) -> Launch:
        network = self.network
        (scalars,) = condition.scalars
        start = {"u": at.u[0]}
        shift = network.likelihood.shift
        if with_trend:
            start["free_line"] = self._free_line(at.weights[0], scalars).T
        else:
            shift = shift + network.beside(scalars)
        data = Data.of(
            centre=np.hstack([scalars[:2], *network.given(scalars).values()]),
            shift=shift,
            rho=condition.rho[0],
            Xt_xi=condition.xi[0] @ network.root,
            directions=at.squeezes.shape[1],
            squeeze=at.squeezes[0],
        )
        return Launch(data, start)

    def to_free(self, scalars: np.ndarray) -> np.ndarray:
        network = self.network
        guide = network.guide
        positive, line, coefficients = network.split(scalars)
        z = guide.terms.free(coefficients, network.model_values(scalars), guide.shift(line))
        return network.joined(Split(self._free_logs(positive), guide.free_of(line), z))

    def from_free(self, free: np.ndarray) -> np.ndarray:
        network = self.network
        guide = network.guide
        n_learned = int(network.priors.learned.sum())
        positive = self._positive_of(free[:, :n_learned])
        _, free_line, z = network.split(np.hstack([positive, free[:, n_learned:]]))
        line = guide.line_of(free_line)
        values = network.model_values(positive)
        coefficients = guide.terms.coefficients(z, values, guide.shift(line))
        return network.joined(Split(positive, line, coefficients))

    def scalar_start(self, scalars: np.ndarray) -> dict[str, np.ndarray]:
        logs, free_line, z = self.network.split(self.to_free(scalars))
        return {"log_scalars": logs[self.network.priors.learned], "free_line": free_line.T, "z": z}

    def drawn_scalars(self, scalars: np.ndarray, output: np.ndarray) -> np.ndarray:
        """The lines' own coefficients end each line of Stan's output."""
        network = self.network
        if not network.trend:
            return scalars
        return network.with_line(scalars, output[:, -network.line_sds.size :])

    def draw_scalars(self, rng: np.random.Generator, count: int) -> np.ndarray:
        network = self.network
        guide = network.guide
        priors = network.priors
        typical = priors.centre.copy()
        network.model_values(typical)[: network.model.n_term_scalars] = guide.terms.scale_guess
        if network.relevance:
            typical[len(priors) - network.n_relevances :] = network.likely_relevances[1:]
        positive = typical * np.exp(0.5 * rng.normal(size=(count, len(priors))) * priors.learned)
        if network.model.learns_noise:  # an untrained network explains no more than the line
            family = network.family
            noise = np.maximum(family.noise_of(network.given(positive)), guide.noise)
            for name, values in family.with_noise({}, noise).items():
                positive[:, priors.place(name)] = values
        line = guide.line + guide.line_of(2 * rng.normal(size=(count, *guide.line.shape)))
        z = rng.normal(size=(count, network.model.n_coefficients))
        values = network.model_values(positive)
        coefficients = guide.terms.coefficients(z, values, guide.shift(line))
        return network.joined(Split(positive, line, network.model.folded(coefficients)))

    def precisions(self, scalars: np.ndarray) -> np.ndarray:
        network = self.network
        rows = network.likelihood.weights.sum()
        signal = max(len(network.y) * self._information(scalars), rows / 4)
        positive = np.full(len(network.priors), 2 * rows)
        positive[: 2 * network.family.outputs] = signal
        for placed in network.model.scaled:
            network.model_values(positive)[placed.scalars] = 2 * placed.term.width
        if network.n_relevances:  # a small one hardly touches the likelihood
            relevances = network.relevances(scalars)[1:]
            positive[-network.n_relevances :] = signal * np.square(relevances / relevances.max())
        line = np.ones(network.line_sds.T.shape)
        line[0] = self._sharpening(scalars)
        return network.joined(Split(positive + 1, line, np.ones(network.model.n_coefficients)))

    def slope_precision(self, scalars: np.ndarray) -> np.ndarray:
        size = scalars[..., 0] * self._typical_slope(scalars)
        return np.square(size) * self._information(scalars) / self.network.n_neurons

    def leapfrog_work(self, scalars: np.ndarray | None = None) -> float:
        network = self.network
        n = len(network.y)
        each = self._weights_work() + 1.1 * SLOWDOWN[network.kernel] * self._sweep_work()
        lines = 5e-10 * n * network.line_sds.size + 1e-9 * network.guide.roots.size
        work = 6e-6 + network.family.outputs * each + lines + network.likelihood.row_work()
        count = network.model.n_coefficients
        cells = network.guide.terms.cells + count * network.guide.q
        return work + 5e-10 * cells + 1e-7 * count

    def _information(self, scalars: np.ndarray) -> np.ndarray:
        """Return roughly a row's information about the first function."""
        return self.network.guide.information[:, 0].mean() * self._sharpening(scalars)

    def _sharpening(self, scalars: np.ndarray) -> np.ndarray:
        """Return the factor by which a typical row tells more than it did under the guide."""
        network = self.network
        noise = network.family.noise_of(network.given(scalars)) + np.zeros(scalars.shape[:-1])
        if network.family.varying and network.trend:
            line = network.split(scalars).line[..., 1, :]
            noise = noise * np.exp(line[..., 0] if network.relevance else line @ network.X.mean(0))
        return np.square(network.guide.noise / noise)

    def _free_line(self, weights: np.ndarray, scalars: np.ndarray) -> np.ndarray:
        """Return Stan's parameter for the only function's line: see `stan/latent.stanfunctions`."""
        network = self.network
        guide = network.guide
        g = evaluate(network.activation, network.X, weights, *scalars[:2])
        pull = (guide.information[:, 0] * g) @ network.X[:, : guide.q]
        linear_part = network.split(scalars).line.copy()
        linear_part[0, : guide.q] += guide.projections[0] @ pull
        return guide.free_of(linear_part)
