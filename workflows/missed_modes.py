"""Does a high start expose a mode that chains from the prior miss? About 8 minutes on two cores.

Labels are simulated from a few sharp neurons, which the model can express exactly. A chain that
starts at those true weights shows whether there is such a mode (arXiv 2306.02729). It is set beside
four chains from the prior, and the default's own four are the first three of those and a high one.

A large network can also fit the labels by memorising them, so each chain is judged on new rows.
In the controls the neurons are so faint that the labels are all but tosses of a coin. There a
coin has almost no error, so skill means nothing, and only R-hat is of interest.
"""

import warnings
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import arviz_stats
import numpy as np
from common import CHAIN_AND_DRAW, parser, remembered, write_table
from scipy.special import expit

from pystan_mix import NetworkClassifier
from pystan_mix.engine.runner import Runner
from pystan_mix.network.samplers.warmup import Warmup

ROWS = 400
NEW_ROWS = 2000
NEURONS = 16
INPUTS = (10, 30, 60, 100)
VARIATIONS = (0.1, 5.0, 10.0)  # the first is the control's
SEEDS = range(3)
GAIN = 20.0
WARMUP = 600
DRAWS = 150
STARTS = ("prior", "prior", "prior", "prior", "high", "truth")


class Truth(NamedTuple):
    """The network that the labels follow."""

    weights: np.ndarray
    variation: float
    intercept: float = 0.0

    def logits(self, X: np.ndarray) -> np.ndarray:
        """Take inputs whose first column is 1."""
        return self.intercept + self.variation * np.tanh(GAIN * X @ self.weights.T).mean(axis=1)


class Chain(NamedTuple):
    log_likelihoods: np.ndarray  # of the training rows, at each draw
    chances: np.ndarray  # of a 1, that it predicts for each new row


def true_weights(rng: np.random.Generator, n_inputs: int) -> np.ndarray:
    """Return two ridges, each a step up and a step down along two inputs, with no linear trend."""
    neurons = []
    for first in (1, 3):
        direction = np.zeros(n_inputs + 1)
        direction[[first, first + 1]] = 0.38 * rng.choice([-1, 1], 2)
        for side in (-1, 1):
            neurons.append(side * direction + 0.2 * (np.arange(n_inputs + 1) == 0))
    return np.repeat(neurons, NEURONS // len(neurons), axis=0)


def inputs(rng: np.random.Generator, n_rows: int, n_inputs: int) -> np.ndarray:
    return np.c_[np.ones(n_rows), rng.uniform(-1, 1, (n_rows, n_inputs))]


def one_chain(
    fit: Any, truth: Truth, new_X: np.ndarray, runner: Runner, task: tuple[str, Any]
) -> Chain:
    start, rng = task
    network = fit.network
    sampler = fit.sampler().for_chain(3 if start == "high" else 0)
    if start == "truth":
        line = np.zeros((1, new_X.shape[1]))
        line[0, 0] = truth.intercept
        scalars = network.with_line(sampler.program.draw_scalars(rng, 1)[0], line)
        scalars[:2] = truth.variation, GAIN
        assert np.allclose(network.values(new_X, truth.weights, scalars), truth.logits(new_X))
        warmed = Warmup(sampler, runner, rng, WARMUP).run_from(truth.weights, scalars, held=[0, 1])
    else:
        warmed = sampler.warm_up(runner, rng, 1, WARMUP)
    _, draws = sampler.advance(runner, rng, warmed.state, DRAWS)
    drawn = draws["weights"][0], draws["scalars"][0]
    chances = expit(network.values(new_X, *drawn)[0]).mean(axis=0)
    return Chain(network.log_likelihood(*drawn), chances)


def skill(chances: np.ndarray, true_chances: np.ndarray) -> float:
    """Return the share of a coin's squared error in the chances that is removed."""
    return 1 - np.square(chances - true_chances).sum() / np.square(0.5 - true_chances).sum()


def measure(n_inputs: int, variation: float, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng([n_inputs, int(variation), seed])
    X = inputs(rng, ROWS, n_inputs)
    truth = Truth(true_weights(rng, n_inputs), variation)
    truth = truth._replace(intercept=-np.median(truth.logits(X)))
    y = rng.logistic(truth.logits(X)) > 0
    new_X = inputs(rng, NEW_ROWS, n_inputs)
    model = NetworkClassifier(NEURONS, scale=False, chains=1, warmup=0, draws=1, progress=False)
    fit = model.set_params(random_state=0).fit(X[:, 1:], y).posterior_
    with Runner() as runner:
        task = partial(one_chain, fit, truth, new_X)
        chains = runner.map(task, zip(STARTS, rng.spawn(len(STARTS)), strict=True))

    true_chances = expit(truth.logits(new_X))
    fits = np.array([chain.log_likelihoods for chain in chains])
    *from_prior, from_high, from_truth = (skill(chain.chances, true_chances) for chain in chains)
    return {
        "training gains over a coin": (fits.mean(axis=1) + ROWS * np.log(2)).round().tolist(),
        "best skill from the prior": max(from_prior),
        "skill from high": from_high,
        "skill from the truth": from_truth,
        "R-hat from the prior": arviz_stats.rhat(fits[[0, 1, 2, 3]], **CHAIN_AND_DRAW),
        "R-hat by default": arviz_stats.rhat(fits[[0, 1, 2, 4]], **CHAIN_AND_DRAW),
    }


def main() -> None:
    options = parser(__doc__).parse_args()
    warnings.simplefilter("ignore")
    lines = []
    for case in product(INPUTS, VARIATIONS, SEEDS):
        found = remembered(options.out, "modes-{}-{}-{}".format(*case), partial(measure, *case))
        lines.append(dict(zip(("inputs", "variation", "seed"), case, strict=True)) | found)
        print(lines[-1], flush=True)
    write_table(options.out, "missed_modes", lines)


if __name__ == "__main__":
    main()
