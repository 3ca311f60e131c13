"""Simulation-based calibration (Talts et al. 2018) of each of the network's samplers.

Draw a network from the prior and y from it, sample the posterior, and rank the truth among the
draws. The ranks are uniform if the sampler is right. In each sampler's control the noise of y is
1.5 times what the likelihood says, and the same test must reject it.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from common import parser, remembered, write_figure, write_table
from matplotlib import pyplot
from scipy import linalg, stats

from pystan_mix.engine.runner import Runner
from pystan_mix.engine.sampler import Draws, Sampler
from pystan_mix.network.model import Network, paper_network
from pystan_mix.network.posterior import INNER_DEPTH
from pystan_mix.network.samplers.direct import Direct
from pystan_mix.network.samplers.gibbs import Gibbs
from pystan_mix.network.samplers.mala import Mala

# The test, which `family_calibration.py` shares.
RANKED_DRAWS = 9
# A right model fails if any p-value is below this. The two scripts give about 150 of them, so the
# chance of any false alarm is at most 1.5%.
THRESHOLD = 1e-4
_JITTER_SEED = 2**31  # which no replication has

# The network, which it also shares. The noise's prior is narrower than the default, whose extremes
# would need far longer chains.
N_NEURONS = 2
VARIATION = 1.5
GAIN = 2.0
NOISE = 0.7  # its value or, if it is learned, its prior's median
NOISE_LOG_SD = 0.4
_TARGET_ACCEPTANCE = 0.8
_DIRECT_DEPTH = 5  # a tuned chain needs no more, and an untuned one would spend it

REPLICATIONS = 40
WRONG_NOISE = 1.5  # the control's factor on the noise of y
# An intercept and seven orthogonal inputs. A wrong likelihood shows in each direction that the rows
# fix, and the coupled samplers are slowed only by the best fixed, so there are many equal ones.
X = linalg.hadamard(16)[:, :8].astype(float)


@dataclass(frozen=True)
class Case:
    """A sampler, and the length of its chain."""

    sampler: str
    warmup: int
    spacing: int  # steps between ranked draws, which must be nearly independent
    restrict: float | None = None
    learns_noise: bool = False


CASES = {
    "direct": Case("direct", warmup=100, spacing=3),
    "direct, noise learned": Case("direct", warmup=100, spacing=3, learns_noise=True),
    "gibbs": Case("gibbs", warmup=32, spacing=10),
    "gibbs, restricted": Case("gibbs", warmup=32, spacing=20, restrict=0.5),
    "mala": Case("mala", warmup=32, spacing=25),
}

# By the name of a quantity: its value at the truth and then at each draw, or its rank in each
# replication.
Quantities = dict[str, np.ndarray]
Ranks = dict[str, list[int]]


def ranks_of_truth(replications: list[Quantities]) -> Ranks:
    """Return how many draws lie below the truth, from 0 to RANKED_DRAWS."""
    ranks: Ranks = {name: [] for name in replications[0]}
    for quantities in replications:
        for name, (truth, *drawn) in quantities.items():
            if not np.isfinite([truth, *drawn]).all():
                raise ValueError(f"The {name} cannot be ranked: {truth} among {drawn}.")
            ranks[name].append(int(np.less(drawn, truth).sum()))
    return ranks


def uniform_values(ranks: list[int]) -> np.ndarray:
    """Spread ranks over (0, 1), so that right ones are exactly uniform."""
    jitter = np.random.default_rng(_JITTER_SEED).random(len(ranks))
    return (ranks + jitter) / (RANKED_DRAWS + 1)


def p_values(ranks: Ranks) -> dict[str, float]:
    """Test the mean and the spread of each quantity's normal scores, on both sides.

    A biased posterior moves the mean, and one of the wrong width changes the spread. Either moves
    the mean for the log-likelihood, which is why it is ranked (Modrák et al. 2023).
    """
    found = {}
    for name, own in ranks.items():
        scores = stats.norm.ppf(uniform_values(own))
        standardised_mean = scores.sum() / np.sqrt(len(scores))
        found[f"{name}, mean"] = float(2 * stats.norm.sf(abs(standardised_mean)))
        squares = scores @ scores
        below = stats.chi2.cdf(squares, len(scores))
        above = stats.chi2.sf(squares, len(scores))
        found[f"{name}, spread"] = float(2 * min(below, above))
    return found


def least_p_value(ranks: Ranks) -> float:
    """Return the figure that is compared with THRESHOLD."""
    return min(p_values(ranks).values())


def prior_network(
    rng: np.random.Generator, X: np.ndarray, variation: float = VARIATION, gain: float = GAIN
) -> np.ndarray:
    """Draw a network's values at rows that include the intercept, without the package's help."""
    width = X.shape[1]
    sizes = rng.dirichlet(np.ones(width + 1), N_NEURONS)[:, :width]
    weights = sizes * rng.choice([-1, 1], sizes.shape)  # uniform on the ball
    return variation * np.tanh(gain * X @ weights.T).mean(axis=1)


def sampler_of(network: Network, name: str) -> Sampler:
    """Return it as an estimator would, but with a lower depth for direct and fewer inner draws."""
    if name == "gibbs":
        return Gibbs(network, INNER_DEPTH, _TARGET_ACCEPTANCE, overrelaxation=0.9)
    if name == "mala":
        return Mala(network, INNER_DEPTH, _TARGET_ACCEPTANCE, inner_draws=16)
    return Direct(network, _DIRECT_DEPTH, _TARGET_ACCEPTANCE)


def spaced_draws(
    runner: Runner, rng: np.random.Generator, sampler: Sampler, warmup: int, spacing: int
) -> Draws:
    """Run one chain, and return RANKED_DRAWS of its draws."""
    state = sampler.warm_up(runner, rng, 1, warmup).state
    _, draws = sampler.advance(runner, rng, state, spacing * RANKED_DRAWS)
    return {name: values[0, spacing - 1 :: spacing] for name, values in draws.items()}


def replicate(case: Case, noise_factor: float, runner: Runner, seed: int) -> Quantities:
    """Simulate one table, and sample its posterior."""
    rng = np.random.default_rng(seed)
    true_f = prior_network(rng, X)
    true_noise = NOISE
    if case.learns_noise:
        true_noise = NOISE * rng.lognormal(0, NOISE_LOG_SD)
    y = stats.norm(true_f, noise_factor * true_noise).rvs(random_state=rng)

    network = paper_network(
        X,
        y,
        N_NEURONS,
        variation=VARIATION,
        gain=GAIN,
        noise="learn" if case.learns_noise else NOISE,
        prior_medians=(VARIATION, GAIN, NOISE),
        prior_log_sd=NOISE_LOG_SD,
        restrict=case.restrict,
        bent=True,
    )
    draws = spaced_draws(runner, rng, sampler_of(network, case.sampler), case.warmup, case.spacing)
    (drawn_f,) = network.values(X, draws["weights"], draws["scalars"])
    f = np.vstack([true_f, drawn_f])
    noise = np.r_[true_noise, network.given(draws["scalars"])["noise"]]
    quantities = {
        "log-likelihood": stats.norm.logpdf(y, f, noise[:, None]).sum(axis=1),
        "f at a row": f[:, 0],
        "mean of f": f.mean(axis=1),
    }
    if case.learns_noise:
        quantities["noise"] = noise
    return quantities


def sampler_ranks(
    name: str, noise_factor: float = 1.0, replications: int = REPLICATIONS, n_jobs: int = 1
) -> Ranks:
    """Return the truth's ranks for one of CASES."""
    task = partial(replicate, CASES[name], noise_factor)
    with Runner(n_jobs) as runner:
        return ranks_of_truth(runner.map(task, range(replications)))


def draw_ranks(out: Path, right: dict[str, Ranks], controls: dict[str, Ranks]) -> None:
    """Plot how far each distribution of ranks is from the uniform, with the controls below."""
    figure, panels = pyplot.subplots(
        2, len(right), figsize=(11, 4.6), sharex=True, sharey=True, layout="constrained"
    )
    grid = np.linspace(0, 1, 101)
    for column, name in zip(panels.T, right, strict=True):
        column[0].set_title(name, fontsize=10)
        for axes, ranks in zip(column, (right[name], controls[name]), strict=True):
            band = stats.kstwo.ppf(0.99, len(ranks["log-likelihood"]))
            axes.axhspan(-band, band, color="grey", alpha=0.15, label="99% band")
            for quantity, own in ranks.items():
                ecdf = (uniform_values(own) <= grid[:, None]).mean(axis=1)
                axes.plot(grid, ecdf - grid, label=quantity)
    panels[0, 0].set_ylabel("right noise")
    panels[1, 0].set_ylabel(f"noise × {WRONG_NOISE}")
    fullest = max(panels[0], key=lambda axes: len(axes.lines))
    fullest.legend(frameon=False, fontsize=8)
    figure.supxlabel("rank", fontsize=10)
    figure.supylabel("ECDF less the uniform's", fontsize=10)
    write_figure(out, "simulation_calibration", figure)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--replications", type=int, default=REPLICATIONS)
    options.add_argument("--jobs", type=int, default=-1, help="cores to use, or -1 for all")
    given = options.parse_args()

    def measured(name: str, noise_factor: float) -> Ranks:
        measure = partial(sampler_ranks, name, noise_factor, given.replications, given.jobs)
        return remembered(given.out, f"sbc-{name}-{noise_factor}-{given.replications}", measure)

    right = {name: measured(name, 1.0) for name in CASES}
    controls = {name: measured(name, WRONG_NOISE) for name in CASES}
    rows = [
        {
            "sampler": name,
            "least p": least_p_value(right[name]),
            "control's least p": least_p_value(controls[name]),
        }
        for name in CASES
    ]
    write_table(given.out, "simulation_calibration", rows)
    draw_ranks(given.out, right, controls)


if __name__ == "__main__":
    main()
