"""Check that a change leaves every seeded number as it was.

Run it before the change, and again after it with `--against` the first run's folder. Draws depend
on the processor, so both runs must be on one machine. Each case is fitted by the command line,
loaded, asked for everything that it predicts, and lengthened. Every family is fitted by the
network, and by the Gaussian process both in closed form and in Stan.
"""

import json
import re
import sys
import warnings
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import parser

import pystan_mix
from pystan_mix.cli import app


class Case(NamedTuple):
    """A model and its settings, the column that it predicts, and further options of `fit`."""

    model: str
    settings: str
    target: str = "y"
    options: str = ""


SHORT = "chains=2 warmup=60 draws=60"
FIXED = "variation=2 gain=2 noise=0.5"
MALA = "n_neurons=2 sampler=mala inner_draws=8 chains=2 warmup=20 draws=20"
# The target of each family, and its options.
TARGETS = {
    "normal": ("y", "--family normal --set trend=true"),
    "student_t": ("y", "--family student_t"),
    "lognormal": ("cost", "--family lognormal"),
    "gamma": ("cost", "--family gamma"),
    "poisson": ("claims", "--family poisson --exposure years"),
    "negative_binomial": ("claims", "--family negative_binomial --exposure years"),
    "bernoulli": ("cured", "--family bernoulli"),
    "categorical": ("grade", "--family categorical"),
    "ordinal": ("grade", "--family ordinal --levels low,middle,high"),
    "censored": ("cost", "--family lognormal --censored lost"),
    "sampled": ("y", "--weights years"),
    "varying": ("y", "--set noise=varying"),
    "varying-lognormal": ("cost", "--family lognormal --set noise=varying"),
}
CASES = {
    "direct": Case("network", f"n_neurons=4 sampler=direct {SHORT}"),
    "automatic": Case("network", "n_neurons=4 effort=0.05"),
    "laplace": Case("network", f"n_neurons=4 prior=laplace sampler=gibbs {SHORT}"),
    "relevance": Case("network", f"n_neurons=4 prior=relevance {SHORT}"),
    "grouped": Case("network", f"n_neurons=4 {SHORT}", options="--groups clinic"),
    "gibbs": Case("network", f"n_neurons=2 sampler=gibbs replicate=2 {SHORT}"),
    "gibbs-bernoulli": Case("network", f"n_neurons=2 sampler=gibbs {SHORT}", *TARGETS["bernoulli"]),
    "gibbs-poisson": Case("network", f"n_neurons=2 sampler=gibbs {SHORT}", *TARGETS["poisson"]),
    "mala": Case("network", f"{MALA} {FIXED}"),
    "hermite-exact": Case("gp", "n_terms=48 method=exact draws=50"),
    "hermite-stan": Case("gp", f"n_terms=48 {SHORT}"),
    "hermite-fixed": Case("gp", f"n_terms=48 length_scale=1.5 {SHORT}"),
    "hermite-lengths": Case("gp", f"n_terms=12 length_scale=sample {SHORT}"),
    "mixed": Case("gp", "covariance=mixed method=exact draws=50", options="--groups clinic"),
    "linear": Case("gp", "covariance=linear method=exact draws=50"),
    "online": Case("online", "n_neurons=2 particles=32 chains=2 draws=40 max_depth=5"),
    "lattice": Case(
        "online", "n_neurons=1 prior=lattice resolution=2 variation=[1,3] gain=2 noise=0.5"
    ),
    "stack": Case("stack", f"estimators=[2,8,'linear'] family=normal {SHORT}"),
    "stack-auto": Case("stack", SHORT),
    "stack-costs": Case("stack", SHORT, "cost"),
    "stack-counts": Case("stack", SHORT, "claims", "--exposure years"),
    "stack-labels": Case("stack", SHORT, "grade", "--levels low,middle,high"),
}
for family, asked in TARGETS.items():
    CASES[f"network-{family}"] = Case("network", f"n_neurons=4 {SHORT}", *asked)
    CASES[f"exact-{family}"] = Case("gp", "method=exact draws=50", *asked)
    CASES[f"stan-{family}"] = Case("gp", f"n_terms=12 {SHORT}", *asked)

INPUTS = ["dose", "site"]
CLOCKS = re.compile("seconds")
DRAWN = ("posterior", "sample_stats", "validation", "forecasts")  # groups of a fit's tree


def table() -> pd.DataFrame:
    """Return 90 rows of a number, a category and a target of each kind. One row lacks its y."""
    rng = np.random.default_rng(0)
    dose = rng.uniform(0, 10, 90)
    site = rng.choice(["north", "south", "west"], 90)
    f = np.sin(dose / 2) + 0.6 * (site == "west")
    y = 50 + 8 * f + rng.normal(0, 2, 90)
    y[0] = np.nan
    years = rng.uniform(0.5, 3, 90)
    grades = np.digitize(2 * f + rng.logistic(size=90), [-0.5, 1.5])
    columns = {
        "dose": dose,
        "site": site,
        "y": y,
        "cost": 100 * np.exp(f + rng.normal(0, 0.4, 90)),
        "years": years,
        "claims": rng.poisson(2 * years * np.exp(f)),
        "cured": np.where(2 * f + rng.logistic(size=90) > 0.5, "yes", "no"),
        "grade": np.array(["low", "middle", "high"])[grades],
        "lost": (rng.random(90) < 0.2).astype(int),
        "clinic": rng.integers(10, size=90),
    }
    return pd.DataFrame(columns)


def without_clocks(value: Any) -> Any:
    """Return JSON's values, less the times."""
    if isinstance(value, dict):
        return {key: without_clocks(part) for key, part in value.items() if not CLOCKS.search(key)}
    if isinstance(value, list):
        return [without_clocks(part) for part in value]
    return value


def fitted(out: Path, name: str) -> Any:
    """Fit one case by the command line, and load it."""
    case = CASES[name]
    command = ["fit", str(out / "table.csv"), "--out", str(out / name), "--overwrite"]
    command += ["--model", case.model, "--target", case.target, "--features", ",".join(INPUTS)]
    command += [f"--set={setting}" for setting in [*case.settings.split(), "progress=false"]]
    app([*command, *case.options.split()], standalone_mode=False)
    return pystan_mix.load(out / name / "model.nc")


def record(out: Path, name: str) -> dict[str, Any]:
    """Return all that one case gives, by name."""
    fit = fitted(out, name)
    rows = table()[1:30]
    y = rows[CASES[name].target]
    page = (out / name / "report.html").read_text(encoding="utf-8")
    found = {
        "summary": without_clocks(json.loads((out / name / "summary.json").read_text())),
        "report": re.sub(r'src="[^"]*"', "", page).splitlines(),
        "density": fit.log_predictive_density(rows, y),
        "draws of the mean": fit.predict_draws(rows),
        "new draws": fit.predict_draws(rows, of="observation"),
        "contrast": fit.contrast("site", "north", "west").to_numpy(),
    }
    if hasattr(fit, "predict_frame"):
        found["frame"] = fit.predict_frame(rows).to_numpy()
        found["interval of the mean"] = fit.predict_interval(rows, 0.5, of="mean")
    if "sampler_state" in fit.datatree_.children and hasattr(fit, "warmup"):
        fit.extend()
    if hasattr(fit, "partial_fit") and "--" not in CASES[name].options:
        fit.partial_fit(rows[INPUTS], y + 1)
    public = {key: value for key, value in vars(fit).items() if re.fullmatch("[a-z].*_", key)}
    plain = int | float | str | np.ndarray
    found["attributes"] = without_clocks(
        {key: value for key, value in public.items() if isinstance(value, plain)}
    )
    found["tree"] = {
        f"{group.path}/{key}": part.to_numpy().ravel()
        for group in fit.datatree_.subtree
        if group.name in DRAWN
        for key, part in group.dataset.items()
    }
    return json.loads(json.dumps(found, default=lambda array: array.tolist()))


def differences(old: Any, new: Any, where: str) -> list[str]:
    """Name what is missing from `new`, or differs by more than rounding. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [
            line for key in old for line in differences(old[key], new.get(key), f"{where}/{key}")
        ]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = zip(old, new, strict=True)
        return [line for pair in pairs for line in differences(*pair, where)][:2]
    if isinstance(old, float) and isinstance(new, float):
        same = np.isclose(old, new, rtol=1e-9, atol=1e-12, equal_nan=True)
        return [] if same else [f"{where}: {old} became {new}"]
    return [] if old == new else [f"{where}: {old!s:.200} became {new!s:.200}"]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--against", type=Path, help="the --out of an earlier run")
    arguments.add_argument("--cases", nargs="+", default=["*"], help="names, or patterns of them")
    given = arguments.parse_args()
    warnings.simplefilter("ignore")
    given.out.mkdir(parents=True, exist_ok=True)
    table().to_csv(given.out / "table.csv", index=False)
    names = [name for name in CASES if any(fnmatch(name, pattern) for pattern in given.cases)]
    changed = []
    for name in names:
        found = record(given.out, name)
        (given.out / f"{name}.json").write_text(json.dumps(found))
        if given.against:
            old = json.loads((given.against / f"{name}.json").read_text())
            lines = differences(old, found, name)
            print("\n".join(lines) or f"{name}: as it was", file=sys.stderr)
            changed += lines
    sys.exit(bool(changed))


if __name__ == "__main__":
    main()
