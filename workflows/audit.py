"""Does the audit decide, and do its bounds keep their word? About 8 minutes on two cores.

The bounds on T are first set against quadrature on two neurons, near T = 1 on both sides. Then the
demo and some real tables get their default fit and their default audit.
Run it from the root with PYTHONPATH=., since the quadrature is the tests'.
"""

import time
import warnings
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import parser, remembered, write_table
from convergence import estimator_for, train_and_test
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from pystan_mix import NetworkRegressor
from pystan_mix.network.coupling.conditional import Conditional
from pystan_mix.network.coupling.curvature import measure_curvature
from pystan_mix.network.coupling.sweeps import Sweeps
from pystan_mix.network.model import paper_network
from tests.network.exact import NEAR_ONE, VALLEY, VALLEY_X, VALLEY_Y, pair_covariance

REPLICATIONS = 200
DRAWS = 150  # of each chain, as at the audit's first look
LAX = 0.1  # a rate of false alarms that so few replications can check
TABLES = ["demo", "diabetes", "ChickWeight", "MathAchieve", "HMDA", "Wage", "wine"]
TABLES += ["Insurance", "engel", "GAGurine"]  # which played no part in the audit's design


def error_rates(case: str) -> dict[str, Any]:
    rho, centres, laplace = NEAR_ONE[case]
    exact = np.linalg.eigvalsh(pair_covariance(np.array(centres), rho, laplace))[-1]
    network = paper_network(VALLEY_X, VALLEY_Y, 2, **VALLEY, rho=rho, laplace=laplace)
    conditional = Conditional(network, network.centre, rho, np.array(centres) @ network.root.T)
    lax = []
    usual = []
    for rng in np.random.default_rng(0).spawn(REPLICATIONS):
        draws = Sweeps(conditional, rng).draws(DRAWS)
        lax.append(measure_curvature(conditional, draws, false_alarm=LAX))
        usual.append(measure_curvature(conditional, draws))
    return {
        "T": exact,
        "lax lower broken": sum(each.lower > exact for each in lax),
        "lax upper broken": sum(each.upper < exact for each in lax),
        "broken": sum(not each.lower <= exact <= each.upper for each in usual),
        "decided": sum(each.verdict != "undecided" for each in usual),
    }


def fitted(data: Path, table: str) -> Any:
    if table == "demo":
        X, y = load_diabetes(return_X_y=True, scaled=False)
        X, _, y, _ = train_test_split(X, np.log(y), test_size=0.2, random_state=0)
        model = NetworkRegressor(16, variation=3, gain=3, noise=0.7, sampler="gibbs")
        return model.set_params(random_state=0, progress=False).fit(X, y)
    train, _ = train_and_test(data, table)
    model = estimator_for(table).set_params(random_state=0, progress=False)
    return model.fit(train.X, train.y, **train.extras)


def audited(data: Path, table: str) -> dict[str, Any]:
    """Return a record of each point. Its strength is βn in a model with V = gain = 1."""
    model = fitted(data, table)
    began = time.perf_counter()
    audit = model.audit()
    network = model.posterior_.network
    points = []
    for curvature, check in zip(audit.curvatures, audit.inner, strict=True):
        information = check.noise**-2 if check.noise else network.guide.information.mean()
        own = {
            "beta n": (check.variation * check.gain) ** 2 * information * len(network.y),
            "Kd": np.prod(network.shape),
            "conjectured": network.relaxation_steps(check.rho),
            "variance ratio": check.covariance_ratio.lower,
        }
        points.append(own | vars(curvature))
    times = {name: value for name, value in vars(audit.outer).items() if name != "mixing"}
    return {"seconds": time.perf_counter() - began, "points": points, "relaxation": times}


def real_table(data: Path, out: Path, table: str) -> dict[str, Any]:
    return remembered(out, f"audit-{table}", partial(audited, data, table))


def main() -> None:
    options = parser(__doc__, needs_data=True).parse_args()
    warnings.simplefilter("ignore")
    rates = [
        {"case": case} | remembered(options.out, f"rates-{case}", partial(error_rates, case))
        for case in NEAR_ONE
    ]
    write_table(options.out, "audit_errors", rates)
    lines = []
    for table in TABLES:
        found = real_table(options.data, options.out, table)
        points = found["points"]
        verdicts = Counter(point["verdict"] for point in points)
        line = {"table": table, "seconds": found["seconds"]}
        line |= {verdict: verdicts[verdict] for verdict in ("holds", "undecided", "violated")}
        line["least T"] = min(point["estimate"] for point in points)
        line["greatest T"] = max(point["estimate"] for point in points)
        line["variance ratio"] = max(point["variance ratio"] for point in points)
        lines.append(line | found["relaxation"])
    write_table(options.out, "audit", lines)


if __name__ == "__main__":
    main()
