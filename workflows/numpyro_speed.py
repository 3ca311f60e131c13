"""Effective samples per second beside NumPyro's NUTS, on the same posteriors, over whole fits.

It needs the benchmark extra, and an idle machine. Each side runs 2 chains of 200 + 400 iterations.
NumPyro's tree depth goes up until it stops gaining, and its best is reported. The largest cell
takes hours on two cores, and the rest, with `--largest 1e7`, under an hour. With `--arena`, four
real tables follow the simulated ones.
"""

import os
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import arviz_stats
import numpy as np
import pandas as pd
from common import CHAIN_AND_DRAW, Split, alone, boxed, parser, remembered, write_table
from scipy import stats

from pystan_mix import NetworkClassifier, NetworkRegressor
from pystan_mix.network.settings import auto_width

CHAINS = 2
WARMUP = 200
DRAWS = 400
TEST_ROWS = 50
REAL_TABLES = {
    "fish_toxicity": "normal",
    "abalone": "normal",
    "pima": "bernoulli",
    "credit_g": "bernoulli",
}
MOST_REAL_ROWS = 2000  # since NumPyro's search for its depth is slow
DEPTHS = range(5, 11)
# Chains that have not begun to mix have an ESS at its floor, which favours the cheapest depth.
MIXING_RHAT = 1.05
ALWAYS_ENOUGH = 7  # the depth from which a loss ends the search, whatever the R-hat
FIXED = {"variation": 5.0, "gain": 5.0, "noise": 0.5}
MEDIANS = (3.0, 3.0, 0.5)  # of the same scalars, where they are learned
LOG_SD = 1.5
CEILING = 50.0  # of a learned gain
RADIUS_SHAPE = 48.0  # of the gamma prior on the l1 norm of a neuron's z, which f does not see
warnings.simplefilter("ignore")


class Cell(NamedTuple):
    rows: int
    inputs: int
    neurons: int
    scalars: str
    family: str
    file: Path | None = None  # of a real table

    @property
    def name(self) -> str:
        return self.file.stem if self.file else f"{self.rows}x{self.inputs}x{self.neurons}"


# A Latin square: each pair of rows, inputs and neurons meets once.
CELLS = [
    Cell(100, 3, 16, "fixed", "normal"),
    Cell(100, 10, 256, "learned", "normal"),
    Cell(100, 30, 64, "learned", "bernoulli"),
    Cell(1000, 3, 256, "fixed", "bernoulli"),
    Cell(1000, 10, 64, "learned", "normal"),
    Cell(1000, 30, 16, "fixed", "normal"),
    Cell(10_000, 3, 64, "learned", "normal"),
    Cell(10_000, 10, 16, "learned", "bernoulli"),
    Cell(10_000, 30, 256, "fixed", "normal"),
]


def real_cell(file: Path, family: str) -> Cell:
    """Return that of a real table, with the default width and learned scalars."""
    X, _, _ = real_table(file, family)
    return Cell(*X.shape, auto_width(len(X)), "learned", family, file)


def real_table(file: Path, family: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return X, y and X_test, with the inputs in [-1, 1] and a measured y standardised."""
    shuffled = pd.read_csv(file).sample(frac=1, random_state=0)
    rows = shuffled.head(MOST_REAL_ROWS + TEST_ROWS)
    X = pd.get_dummies(rows.iloc[:, :-1], drop_first=True).to_numpy(float)
    target = rows.iloc[:, -1]
    if family == "bernoulli":
        target = target == target.max()
    y = target.to_numpy(float)
    split = Split(X[TEST_ROWS:], y[TEST_ROWS:], X[:TEST_ROWS], y[:TEST_ROWS])
    scaled = boxed(split)
    if family == "bernoulli":
        return scaled.X, split.y, scaled.X_test
    return scaled.X, scaled.y, scaled.X_test


def table(cell: Cell) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return X, y and X_test."""
    if cell.file:
        return real_table(cell.file, cell.family)
    rng = np.random.default_rng([cell.rows, cell.inputs, cell.neurons])
    X = rng.uniform(-1, 1, (cell.rows + TEST_ROWS, cell.inputs))
    f = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    if cell.family == "normal":
        y = rng.normal(f, 0.5)
    else:
        is_positive = rng.logistic(2 * f) > 0
        y = is_positive.astype(float)
    return X[TEST_ROWS:], y[TEST_ROWS:], X[:TEST_ROWS]


def efficiency(f: np.ndarray, seconds: float) -> dict[str, Any]:
    """Take the draws of the test rows' means, (chain, draw, row)."""
    ess = np.median(arviz_stats.ess(f, **CHAIN_AND_DRAW))
    rhat = arviz_stats.rhat(f, **CHAIN_AND_DRAW).max()
    return {"seconds": seconds, "R-hat": rhat, "ESS/s": ess / seconds, "mean": f.mean(axis=(0, 1))}


def ours(cell: Cell) -> dict[str, Any]:
    X, y, X_test = table(cell)
    is_normal = cell.family == "normal"
    estimator = NetworkRegressor if is_normal else NetworkClassifier
    model = estimator(cell.neurons)
    settings = {"prior_medians": MEDIANS, "prior_log_sd": LOG_SD, "gain_ceiling": CEILING}
    if cell.scalars == "fixed":  # the classifier has no noise
        settings |= {name: value for name, value in FIXED.items() if hasattr(model, name)}
    model.set_params(scale=False, trend=False, random_state=0, progress=False, **settings)
    model.set_params(chains=1, warmup=0, draws=8).fit(X, y)  # compile, and import
    began = time.perf_counter()
    model.set_params(chains=CHAINS, warmup=WARMUP, draws=DRAWS).fit(X, y)
    seconds = time.perf_counter() - began
    means = model.predict_draws(X_test)
    if not is_normal:
        means = means[..., 1]  # the probability of the label 1
    return efficiency(means, seconds)


def numpyro_nuts(cell: Cell, depth: int) -> dict[str, Any]:
    """The same density, in float32, with a host device per chain. Its tracing is timed too."""
    os.environ["XLA_FLAGS"] = (
        f"--xla_force_host_platform_device_count={CHAINS} "
        "--xla_cpu_experimental_ynn_fusion_type="  # JAX 0.12 leaks memory without this
    )
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions
    from numpyro.infer import MCMC, NUTS

    X, y, X_test = table(cell)
    is_normal = cell.family == "normal"
    width = cell.inputs + 2  # of a neuron's z: the intercept, the inputs and a slack
    n_scalars = 3 if is_normal else 2  # labels have no noise
    fixed = jnp.array(list(FIXED.values())[:n_scalars])

    def network(rows: np.ndarray, z: Any, scalars: Any) -> Any:
        variation = scalars[0]
        gain = scalars[1]
        weights = gain * z[:, :-1] / jnp.abs(z).sum(axis=1, keepdims=True)
        design = np.c_[np.ones(len(rows)), rows]
        return variation * jnp.tanh(design @ weights.T).mean(axis=1)

    def model() -> None:
        real = distributions.constraints.real
        z = numpyro.sample("z", distributions.ImproperUniform(real, (), (cell.neurons, width)))
        radius = jnp.abs(z).sum(axis=1)
        log_prior = (RADIUS_SHAPE - width) * jnp.log(radius) - RADIUS_SHAPE / width * radius
        numpyro.factor("radius", log_prior.sum())
        scalars = fixed
        if cell.scalars == "learned":
            prior = distributions.LogNormal(np.log(MEDIANS[:n_scalars]), LOG_SD)
            scalars = numpyro.sample("scalars", prior)
            gain = scalars[1]
            numpyro.factor("ceiling", -((gain / CEILING) ** 2))
        f = network(X, z, scalars)
        if is_normal:
            noise = scalars[-1]
            numpyro.sample("y", distributions.Normal(f, noise), obs=y)
        else:
            numpyro.sample("y", distributions.Bernoulli(logits=f), obs=y)

    lengths = {"num_warmup": WARMUP, "num_samples": DRAWS, "num_chains": CHAINS}
    sampler = MCMC(NUTS(model, max_tree_depth=depth), **lengths, progress_bar=False)
    began = time.perf_counter()
    sampler.run(jax.random.PRNGKey(0))
    draws = jax.block_until_ready(sampler.get_samples())
    seconds = time.perf_counter() - began
    scalars = draws.get("scalars", jnp.tile(fixed, (CHAINS * DRAWS, 1)))
    f = jax.vmap(partial(network, X_test))(draws["z"], scalars)
    means = np.asarray(f if is_normal else jax.nn.sigmoid(f), float)
    return efficiency(means.reshape(CHAINS, DRAWS, -1), seconds)


def best_of_numpyro(out: Path, key: str, cell: Cell) -> dict[str, Any]:
    """Raise the tree depth until it stops gaining, and return the most efficient run."""
    best = {"ESS/s": 0.0}
    for depth in DEPTHS:
        run = remembered(out, f"{key}-{depth}", partial(alone, numpyro_nuts, cell, depth))
        if run["ESS/s"] > best["ESS/s"]:
            best = run | {"depth": depth}
        elif run["R-hat"] < MIXING_RHAT or depth >= ALWAYS_ENOUGH:
            break
    return best


def race(out: Path, cell: Cell) -> dict[str, Any]:
    """Return the line of one cell."""
    key = f"race-{cell.name}"
    own = remembered(out, key, partial(alone, ours, cell))
    theirs = best_of_numpyro(out, key, cell)
    own_mean = own.pop("mean")
    their_mean = theirs.pop("mean")
    line = cell._asdict() | {"file": cell.file and cell.name} | own
    line |= {f"their {name}": value for name, value in theirs.items()}
    line["largest gap in f"] = np.abs(np.subtract(own_mean, their_mean)).max()
    line["ratio"] = own["ESS/s"] / theirs["ESS/s"]
    return line


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--largest", type=float, default=np.inf, help="rows × inputs × neurons")
    arguments.add_argument("--arena", type=Path, help="a folder; see docs/results/benchmarks.md")
    options = arguments.parse_args()
    cells = list(CELLS)
    if options.arena:
        for name, family in REAL_TABLES.items():
            cells.append(real_cell(options.arena / f"{name}.csv", family))
    lines = []
    for cell in cells:
        if cell.rows * cell.inputs * cell.neurons > options.largest:
            continue
        line = race(options.out, cell)
        print(line, flush=True)
        lines.append(line)
    ratios = write_table(options.out, "speed_numpyro", lines)["ratio"]
    print(f"The ratios' geometric mean is {stats.gmean(ratios):.3g}.")


if __name__ == "__main__":
    main()
