"""Effective samples per second beside NumPyro's NUTS, on the same posteriors, over whole fits.

It needs the benchmark extra, and an idle machine. Each side runs 2 chains of 200 + 400 iterations.
NumPyro's tree depth goes up until it stops gaining, and its best is reported. The largest cell
takes hours on two cores, and the rest, with `--largest 1e7`, about half an hour.
"""

import os
import time
import warnings
from functools import partial
from typing import Any, NamedTuple

import arviz_stats
import numpy as np
from common import alone, parser, remembered, write_table
from scipy import stats

from pystan_mix import NetworkClassifier, NetworkRegressor

CHAINS, WARMUP, DRAWS, TEST_ROWS, DEPTHS = 2, 200, 400, 50, range(4, 11)
# Chains that have not begun to mix have an ESS at its floor, which favours the cheapest depth.
MIXING_RHAT, ALWAYS_ENOUGH = 1.05, 8
FIXED = {"variation": 5.0, "gain": 5.0, "noise": 0.5}
MEDIANS, LOG_SD, CEILING = (3.0, 3.0, 0.5), 1.5, 50.0
warnings.simplefilter("ignore")


class Cell(NamedTuple):
    rows: int
    inputs: int
    neurons: int
    scalars: str
    family: str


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


def table(cell: Cell) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(cell[:3])
    X = rng.uniform(-1, 1, (cell.rows + TEST_ROWS, cell.inputs))
    f = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    y = rng.normal(f, 0.5) if cell.family == "normal" else 1.0 * (rng.logistic(2 * f) > 0)
    return X[TEST_ROWS:], y[TEST_ROWS:], X[:TEST_ROWS]


def efficiency(f: np.ndarray, seconds: float) -> dict[str, Any]:
    """Take the draws of the test rows' means, (chain, draw, row)."""
    ess = np.median(arviz_stats.ess(f, chain_axis=0, draw_axis=1))
    rhat = arviz_stats.rhat(f, chain_axis=0, draw_axis=1).max()
    return {"seconds": seconds, "R-hat": rhat, "ESS/s": ess / seconds, "mean": f.mean(axis=(0, 1))}


def ours(cell: Cell) -> dict[str, Any]:
    X, y, X_test = table(cell)
    model = (NetworkRegressor if cell.family == "normal" else NetworkClassifier)(cell.neurons)
    settings = {"prior_medians": MEDIANS, "prior_log_sd": LOG_SD, "gain_ceiling": CEILING}
    if cell.scalars == "fixed":
        settings |= {name: value for name, value in FIXED.items() if hasattr(model, name)}
    model.set_params(scale=False, trend=False, random_state=0, progress=False, **settings)
    model.set_params(chains=1, warmup=0, draws=8).fit(X, y)  # compile, and import
    began = time.perf_counter()
    model.set_params(chains=CHAINS, warmup=WARMUP, draws=DRAWS).fit(X, y)
    seconds, f = time.perf_counter() - began, model.predict_draws(X_test)
    return efficiency(f if cell.family == "normal" else f[..., 1], seconds)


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
    width, shape, normal = cell.inputs + 2, 48.0, cell.family == "normal"
    count = 3 if normal else 2
    fixed = jnp.array([*FIXED.values()][:count])

    def network(rows: np.ndarray, z: Any, scalars: Any) -> Any:
        weights = scalars[1] * z[:, :-1] / jnp.abs(z).sum(axis=1, keepdims=True)
        return scalars[0] * jnp.tanh(np.c_[np.ones(len(rows)), rows] @ weights.T).mean(axis=1)

    def model() -> None:
        real = distributions.constraints.real
        z = numpyro.sample("z", distributions.ImproperUniform(real, (), (cell.neurons, width)))
        radius, scalars = jnp.abs(z).sum(axis=1), fixed
        numpyro.factor("radius", ((shape - width) * jnp.log(radius) - shape / width * radius).sum())
        if cell.scalars == "learned":
            prior = distributions.LogNormal(np.log(MEDIANS[:count]), LOG_SD)
            scalars = numpyro.sample("scalars", prior)
            numpyro.factor("ceiling", -((scalars[1] / CEILING) ** 2))
        f = network(X, z, scalars)
        law = distributions.Normal(f, scalars[-1]) if normal else distributions.Bernoulli(logits=f)
        numpyro.sample("y", law, obs=y)

    lengths = {"num_warmup": WARMUP, "num_samples": DRAWS, "num_chains": CHAINS}
    sampler = MCMC(NUTS(model, max_tree_depth=depth), **lengths, progress_bar=False)
    began = time.perf_counter()
    sampler.run(jax.random.PRNGKey(0))
    found = jax.block_until_ready(sampler.get_samples())
    seconds = time.perf_counter() - began
    scalars = found.get("scalars", jnp.tile(fixed, (CHAINS * DRAWS, 1)))
    f = jax.vmap(partial(network, X_test))(found["z"], scalars)
    f = np.asarray(f if normal else jax.nn.sigmoid(f), float)
    return efficiency(f.reshape(CHAINS, DRAWS, -1), seconds)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--largest", type=float, default=np.inf, help="rows × inputs × neurons")
    given, lines = options.parse_args(), []
    for cell in CELLS:
        if np.prod(cell[:3]) > given.largest:
            continue
        key, best = "race-" + "-".join(map(str, cell)), {"ESS/s": 0.0}
        own = remembered(given.out, key, partial(alone, ours, cell))
        for depth in DEPTHS:
            run = remembered(given.out, f"{key}-{depth}", partial(alone, numpyro_nuts, cell, depth))
            if run["ESS/s"] > best["ESS/s"]:
                best = run | {"depth": depth}
            elif run["R-hat"] < MIXING_RHAT or depth >= ALWAYS_ENOUGH:
                break
        gap = np.abs(np.subtract(own.pop("mean"), best.pop("mean"))).max()
        theirs = {f"their {name}": value for name, value in best.items()}
        ratio = own["ESS/s"] / best["ESS/s"]
        lines.append(cell._asdict() | own | theirs | {"largest gap in f": gap, "ratio": ratio})
        print(lines[-1], flush=True)
    ratios = write_table(given.out, "speed_numpyro", lines)["ratio"]
    print(f"The ratios' geometric mean is {stats.gmean(ratios):.3g}.")


if __name__ == "__main__":
    main()
