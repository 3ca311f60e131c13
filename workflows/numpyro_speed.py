"""Effective samples per second beside NumPyro's NUTS, on one posterior. Needs the benchmark extra.

About 70 minutes on two cores. Every run has 256 neurons, learned scalars, 2 chains and about the
same number of gradients, of which 40% are warm-up. NumPyro tries five tree depths on concrete, and
the best two on power. It also gets a run in our squeezed coordinates, to show what they give. One
run's ESS is noisy, so on concrete our sampler and NumPyro's best depth take turns at five seeds.
"""

import os
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
from common import Split, alone, boxed, parser, remembered, standard_split, write_table

from pystan_mix import NetworkRegressor

NEURONS, CHAINS, WARMUP_SHARE, TEST_ROWS = 256, 2, 0.4, 200
GRADIENTS = 80_000  # for each chain
OUR_STEPS = {"concrete": 650, "power": 750}  # which come to about as many
DEPTHS, SEEDS = [4, 5, 6, 7, 8], 5
MEDIANS, LOG_SD, CEILING = (3.0, 3.0, 0.5), 1.5, 50.0
warnings.simplefilter("ignore")


def lengths(steps: int) -> tuple[int, int]:
    return round(WARMUP_SHARE * steps), round((1 - WARMUP_SHARE) * steps)


def efficiency(f: np.ndarray, y_test: np.ndarray, seconds: float, steps: Any) -> dict[str, Any]:
    ess = arviz_stats.ess(f, chain_axis=0, draw_axis=1)
    return {
        "seconds": seconds,
        "gradients after warm-up": int(steps.sum()) // CHAINS,
        "median ESS": np.median(ess),
        "least ESS": ess.min(),
        "worst R-hat": arviz_stats.rhat(f, chain_axis=0, draw_axis=1).max(),
        "RMSE / sd(y)": np.sqrt(np.mean((f.mean(axis=(0, 1)) - y_test) ** 2)),
        "ESS per second": np.median(ess) / seconds,
    }


def ours(split: Split, steps: int, seed: int) -> dict[str, Any]:
    X, y, X_test, y_test = split
    prior = {"prior_medians": MEDIANS, "prior_log_sd": LOG_SD, "gain_ceiling": CEILING}
    model = NetworkRegressor(NEURONS, sampler="direct", scale=False, repeats="keep", **prior)
    model.set_params(chains=1, warmup=0, draws=1, random_state=seed, progress=False)
    model.fit(X, y)  # compile, and import
    warmup, draws = lengths(steps)
    began = time.perf_counter()
    model.set_params(chains=CHAINS, warmup=warmup, draws=draws).fit(X, y)
    seconds = time.perf_counter() - began
    leapfrogs = model.datatree_["sample_stats"]["n_steps"]
    return efficiency(model.predict_draws(X_test), y_test, seconds, leapfrogs)


def numpyro_nuts(split: Split, depth: int, squeeze: float, seed: int) -> dict[str, Any]:
    """The same density, in float32, with a host device per chain and a diagonal metric."""
    os.environ["XLA_FLAGS"] = (
        f"--xla_force_host_platform_device_count={CHAINS} "
        "--xla_cpu_experimental_ynn_fusion_type="  # JAX 0.12 leaks memory without this
    )
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions
    from numpyro.infer import MCMC, NUTS

    X, y, X_test, y_test = split
    design = np.c_[np.ones(len(X)), X]
    width, shape = design.shape[1] + 1, 48.0
    values, axes = np.linalg.eigh(np.pad(design.T @ design / len(X), (0, 1)))
    to_z = axes / np.sqrt(1 + squeeze * values) @ axes.T

    def network(rows: Any, z: Any, variation: Any, gain: Any) -> Any:
        weights = z[:, :-1] / jnp.abs(z).sum(axis=1, keepdims=True)
        return variation * jnp.tanh(rows @ (gain * weights).T).mean(axis=1)

    def model() -> None:
        free = distributions.ImproperUniform(distributions.constraints.real, (), (NEURONS, width))
        u = numpyro.sample("u", free)
        z = u @ to_z if squeeze else u
        radius = jnp.abs(z).sum(axis=1)
        numpyro.factor("radius", ((shape - width) * jnp.log(radius) - shape / width * radius).sum())
        scalars = numpyro.sample("scalars", distributions.LogNormal(np.log(MEDIANS), LOG_SD))
        numpyro.factor("ceiling", -((scalars[1] / CEILING) ** 2))
        f = network(jnp.asarray(design), z, scalars[0], scalars[1])
        numpyro.sample("y", distributions.Normal(f, scalars[2]), obs=y)

    # An adapted metric would undo the squeeze, so that run is given our metric as well.
    metric = np.r_[0.03, 0.07, 0.03, np.full(NEURONS * width, 2.0)]
    given = {"inverse_mass_matrix": metric, "adapt_mass_matrix": False} if squeeze else {}
    warmup, draws = lengths(GRADIENTS // 2**depth)
    sampler = MCMC(
        NUTS(model, max_tree_depth=depth, **given),
        num_warmup=warmup,
        num_samples=draws,
        num_chains=CHAINS,
        chain_method="parallel",
        progress_bar=False,
    )
    began = time.perf_counter()
    sampler.run(jax.random.PRNGKey(seed), extra_fields=("num_steps",))
    found = jax.block_until_ready(sampler.get_samples())
    seconds = time.perf_counter() - began
    rows = np.c_[np.ones(len(X_test)), X_test]
    f = jax.vmap(lambda u, s: network(rows, u @ to_z, s[0], s[1]))(found["u"], found["scalars"])
    f = np.asarray(f, float).reshape(CHAINS, draws, -1)
    return efficiency(f, y_test, seconds, sampler.get_extra_fields()["num_steps"])


def compare(out: Path, table: str, split: Split, depths: list[int]) -> pd.DataFrame:
    """Return a line for each run, with NumPyro's depths from the best to the worst."""

    def measure(name: str, seed: int, *call: Any) -> dict[str, Any]:
        found = remembered(out, f"speed-{table}-{name}-{seed}", partial(alone, *call, seed))
        return {"table": table, "sampler": name, "seed": seed} | found

    def own(seed: int) -> dict[str, Any]:
        return measure("pystan-mix", seed, ours, split, OUR_STEPS[table])

    def rival(depth: int, seed: int = 0) -> dict[str, Any]:
        found = measure(f"NumPyro, depth {depth}", seed, numpyro_nuts, split, depth, 0)
        return found | {"depth": depth}

    lines = [own(0), *sorted(map(rival, depths), key=lambda line: -line["ESS per second"])]
    if table == "concrete":
        lines.append(measure("NumPyro, squeezed", 0, numpyro_nuts, split, 7, 20))
        for seed in range(1, SEEDS):
            lines += [own(seed), rival(lines[1]["depth"], seed)]
    return pd.DataFrame(lines)


def summarise(runs: pd.DataFrame) -> list[dict[str, Any]]:
    groups = runs.drop(columns=["seed", "depth"]).groupby(["table", "sampler"], sort=False)
    means = groups.mean().assign(seeds=groups.size(), se=groups["ESS per second"].sem())
    means["our ratio"] = means["ESS per second"].iloc[0] / means["ESS per second"]
    return means.reset_index().to_dict("records")


def main() -> None:
    options = parser(__doc__, needs_data=True).parse_args()
    lines, depths = [], DEPTHS
    for table in OUR_STEPS:
        X, y, X_test, y_test = boxed(standard_split(options.data, table))
        runs = compare(options.out, table, (X, y, X_test[:TEST_ROWS], y_test[:TEST_ROWS]), depths)
        depths = [int(depth) for depth in runs["depth"].dropna().unique()[:2]]
        lines += summarise(runs)
    write_table(options.out, "speed_numpyro", lines)


if __name__ == "__main__":
    main()
