"""Does a high start expose a mode that chains from the prior miss? About 4 minutes on two cores.

Labels are simulated from a few sharp neurons, which the model can express exactly. A chain that
starts at those true weights shows whether there is such a mode (arXiv 2306.02729). It is set beside
four chains from the prior, and the default's own four are the first three of those and a high one.
"""

import warnings
from functools import partial
from itertools import product
from typing import Any

import arviz_stats
import numpy as np
from common import CHAIN_AND_DRAW, parser, remembered, write_table

from pystan_mix import NetworkClassifier
from pystan_mix.engine.runner import Runner
from pystan_mix.network.samplers.warmup import Warmup

ROWS = 400
NEURONS = 16
INPUTS = (30, 60, 100)
VARIATIONS = (5.0, 10.0)
SEEDS = range(3)
GAIN = 20.0
WARMUP = 600
DRAWS = 150
LEAST_GAIN = 100  # nats over a coin, by which a chain has found the ridges
STARTS = ("prior", "prior", "prior", "prior", "high", "truth")


def true_weights(rng: np.random.Generator, n_inputs: int) -> np.ndarray:
    """Return two ridges, each a step up and a step down along two inputs, with no linear trend."""
    neurons = []
    for first in (1, 3):
        direction = np.zeros(n_inputs + 1)
        direction[[first, first + 1]] = 0.38 * rng.choice([-1, 1], 2)
        for side in (-1, 1):
            neurons.append(side * direction + 0.2 * (np.arange(n_inputs + 1) == 0))
    return np.repeat(neurons, NEURONS // len(neurons), axis=0)


def log_likelihoods(
    fit: Any, truth: np.ndarray, variation: float, runner: Runner, task: tuple[str, Any]
) -> np.ndarray:
    """Run one chain."""
    start, rng = task
    sampler = fit.sampler().for_chain(3 if start == "high" else 0)
    if start == "truth":
        scalars = sampler.program.draw_scalars(rng, 1)[0]
        scalars[:2] = variation, GAIN
        warmed = Warmup(sampler, runner, rng, WARMUP).run_from(truth, scalars, held=[0, 1])
    else:
        warmed = sampler.warm_up(runner, rng, 1, WARMUP)
    _, draws = sampler.advance(runner, rng, warmed.state, DRAWS)
    return fit.network.log_likelihood(draws["weights"][0], draws["scalars"][0])


def measure(n_inputs: int, variation: float, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng([n_inputs, int(variation), seed])
    X = rng.uniform(-1, 1, (ROWS, n_inputs))
    truth = true_weights(rng, n_inputs)
    f = variation * np.tanh(GAIN * np.c_[np.ones(ROWS), X] @ truth.T).mean(axis=1)
    y = rng.logistic(f - np.median(f)) > 0
    model = NetworkClassifier(NEURONS, scale=False, chains=1, warmup=0, draws=1, progress=False)
    fit = model.set_params(random_state=0).fit(X, y).posterior_
    with Runner() as runner:
        task = partial(log_likelihoods, fit, truth, variation)
        chains = np.array(runner.map(task, zip(STARTS, rng.spawn(len(STARTS)), strict=True)))

    # No line explains these labels, so a chain that misses the ridges scores as a coin would.
    gains = chains.mean(axis=1) + ROWS * np.log(2)
    *from_prior, from_high, stays = (gains > LEAST_GAIN).tolist()
    return {
        "gains": gains.round().tolist(),
        "the truth's chain stays": stays,
        "found from the prior": sum(from_prior),
        "found from high": from_high,
        "R-hat from the prior": arviz_stats.rhat(chains[[0, 1, 2, 3]], **CHAIN_AND_DRAW),
        "R-hat by default": arviz_stats.rhat(chains[[0, 1, 2, 4]], **CHAIN_AND_DRAW),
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
