"""How fast is the network's sampler? About 9 minutes on two cores; needs the `benchmark` extra.

On concrete with 256 neurons: effective samples per second beside NumPyro's NUTS on the same
posterior, the cost of a gradient beside the Stan-language program, and peak memory. On diabetes:
the coupled sampler's outer steps per second, and the share of them that is overhead.
"""

import os
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import arviz_stats
import numpy as np
from common import Split, alone, parser, peak_megabytes, standard_split, write_table
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import MinMaxScaler

from pystan_mix import NetworkRegressor

NEURONS, CHAINS, WARMUP, DRAWS, DEPTH = 256, 2, 400, 600, 8
QUIET = {"random_state": 0, "progress": False}
warnings.simplefilter("ignore")


def scaled(split: Split) -> Split:
    X, y, X_test, y_test = split
    box = MinMaxScaler((-1, 1), clip=True).fit(X)
    centre, spread = y.mean(), y.std()
    return (
        box.transform(X),
        (y - centre) / spread,
        box.transform(X_test),
        (y_test - centre) / spread,
    )


def efficiency(name: str, f: np.ndarray, y_test: np.ndarray, seconds: float) -> dict[str, Any]:
    ess = arviz_stats.ess(f, chain_axis=0, draw_axis=1)
    return {
        "sampler": name,
        "seconds": seconds,
        "median ESS": np.median(ess),
        "ESS per second": np.median(ess) / seconds,
        "least ESS": ess.min(),
        "worst R-hat": arviz_stats.rhat(f, chain_axis=0, draw_axis=1).max(),
        "RMSE / sd(y)": np.sqrt(np.mean((f.mean(axis=(0, 1)) - y_test) ** 2)),
    }


def ours(split: Split) -> dict[str, Any]:
    X, y, X_test, y_test = split
    model = NetworkRegressor(NEURONS, sampler="direct", scale=False, max_depth=DEPTH, **QUIET)
    model.set_params(chains=1, warmup=0, draws=1).fit(X, y)  # compile, and import
    began = time.perf_counter()
    model.set_params(chains=CHAINS, warmup=WARMUP, draws=DRAWS).fit(X, y)
    seconds = time.perf_counter() - began
    return efficiency("pystan-mix", model.predict_draws(X_test), y_test, seconds)


def numpyro_nuts(split: Split) -> dict[str, Any]:
    """The same density in the same coordinates, in float32, with a host device per chain."""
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
    design = jnp.asarray(np.c_[np.ones(len(X)), X])
    width, shape = design.shape[1] + 1, 48.0

    def network(rows: Any, z: Any, variation: Any, gain: Any) -> Any:
        weights = z[:, :-1] / jnp.abs(z).sum(axis=1, keepdims=True)
        return variation * jnp.tanh(rows @ (gain * weights).T).mean(axis=1)

    def model() -> None:
        free = distributions.ImproperUniform(distributions.constraints.real, (), (NEURONS, width))
        z = numpyro.sample("z", free)
        radius = jnp.abs(z).sum(axis=1)
        numpyro.factor("radius", ((shape - width) * jnp.log(radius) - shape / width * radius).sum())
        scalars = numpyro.sample("scalars", distributions.LogNormal(np.log([3, 3, 0.5]), 1.5))
        f = network(design, z, scalars[0], scalars[1])
        numpyro.sample("y", distributions.Normal(f, scalars[2]), obs=y)

    sampler = MCMC(
        NUTS(model, max_tree_depth=DEPTH),
        num_warmup=WARMUP,
        num_samples=DRAWS,
        num_chains=CHAINS,
        chain_method="parallel",
        progress_bar=False,
    )
    began = time.perf_counter()
    sampler.run(jax.random.PRNGKey(0))
    draws = jax.block_until_ready(sampler.get_samples())
    seconds = time.perf_counter() - began
    rows = np.c_[np.ones(len(X_test)), X_test]
    f = jax.vmap(lambda z, s: network(rows, z, s[0], s[1]))(draws["z"], draws["scalars"])
    return efficiency("NumPyro", np.asarray(f, float).reshape(CHAINS, DRAWS, -1), y_test, seconds)


def extra_cost(model: NetworkRegressor, X: Any, y: Any, draws: int) -> tuple[float, int]:
    """Return the seconds and leapfrog steps that `draws` more draws take."""
    costs = []
    for length in (1, 1, 1 + draws):  # the first fit compiles
        began = time.perf_counter()
        model.set_params(draws=length).fit(X, y)
        steps = int(model.datatree_["sample_stats"]["n_steps"].sum())
        costs.append((time.perf_counter() - began, steps))
    return costs[2][0] - costs[1][0], costs[2][1] - costs[1][1]


def gradients(split: Split) -> list[dict[str, Any]]:
    """Time whole leapfrog steps, so NUTS's own work and the output count against the kernel."""
    rows = []
    for kernel, draws in (("stan", 6), ("double", 60), ("auto", 150)):
        model = NetworkRegressor(NEURONS, "tanh", 3, 3, 0.7, "direct", scale=False, **QUIET)
        model.set_params(kernel=kernel, chains=1, warmup=0, max_depth=DEPTH)
        seconds, steps = extra_cost(model, *split[:2], draws)
        rows.append({"kernel": kernel, "µs per gradient": 1e6 * seconds / steps})
    return [row | {"speed-up": rows[0]["µs per gradient"] / row["µs per gradient"]} for row in rows]


def coupled() -> list[dict[str, Any]]:
    """With one leapfrog step per transition, all that is left of an outer step is overhead."""
    X, y = load_diabetes(return_X_y=True)
    rows, draws = [], 800
    for overrelaxation in (0.0, 0.9):
        model = NetworkRegressor(16, "tanh", 3, 3, 0.7, "gibbs", warmup=100, **QUIET)
        seconds, _ = extra_cost(model.set_params(overrelaxation=overrelaxation), X, y, draws)
        ess = np.median(arviz_stats.ess(model.predict_draws(X), chain_axis=0, draw_axis=1))
        overhead, _ = extra_cost(model.set_params(max_depth=1), X, y, draws)
        rows.append(
            {
                "overrelaxation": overrelaxation,
                "outer steps per second": model.chains * draws / seconds,
                "overhead share": overhead / seconds,
                "median ESS per second": ess / seconds,
            }
        )
    return rows


def memory(split: Split) -> list[dict[str, Any]]:
    """A fit of automatic length, with its predictions, its audit, its report and its file."""
    model = NetworkRegressor(NEURONS, **QUIET).fit(*split[:2])
    model.predict_interval(split[2])
    model.audit()
    with tempfile.TemporaryDirectory() as folder:
        model.report(Path(folder) / "report.html")
        model.save(Path(folder) / "model.nc")
    peak = peak_megabytes()
    return [{"draws per chain": model.datatree_["posterior"].sizes["draw"], "peak MB": peak}]


def main() -> None:
    parts = ["numpyro", "gradient", "coupled", "memory"]
    options = parser(__doc__, needs_data=True)
    options.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = options.parse_args()
    split = scaled(standard_split(arguments.data, "concrete"))
    if "numpyro" in arguments.only:
        rows = [alone(ours, split), alone(numpyro_nuts, split)]
        slower = rows[1]["ESS per second"]
        ratios = [row | {"ratio": row["ESS per second"] / slower} for row in rows]
        write_table(arguments.out, "speed_numpyro", ratios)
    if "gradient" in arguments.only:
        write_table(arguments.out, "speed_gradient", gradients(split))
    if "coupled" in arguments.only:
        write_table(arguments.out, "speed_coupled", coupled())
    if "memory" in arguments.only:
        write_table(arguments.out, "speed_memory", alone(memory, split))


if __name__ == "__main__":
    main()
