"""Check that a change leaves every seeded number as it was.

Run it before the change, and again after it with `--against` the first run's folder. Draws depend
on the processor, so both runs must be on one machine. Each case is fitted by the command line,
lengthened, loaded and asked for everything that it predicts.
"""

import json
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import parser

import pystan_mix
from pystan_mix.cli import app

SHORT = "chains=2 warmup=60 draws=60"
FIXED = "variation=2 gain=2 noise=0.5"
CASES = {
    "direct": f"network n_neurons=4 sampler=direct {SHORT}",
    "automatic": "network n_neurons=4 effort=0.05",
    "gibbs": f"network n_neurons=2 sampler=gibbs replicate=2 {SHORT}",
    "mala": f"network n_neurons=2 sampler=mala inner_draws=8 {FIXED} chains=2 warmup=20 draws=20",
    "gp-exact": "gp n_terms=48 method=exact draws=50",
    "gp-stan": f"gp n_terms=48 {SHORT}",
    "gp-lengths": f"gp n_terms=12 length_scale=sample {SHORT}",
    "online": "online n_neurons=2 particles=32 chains=2 draws=40 max_depth=5",
    "lattice": "online n_neurons=1 prior=lattice resolution=2 variation=[1,3] gain=2 noise=0.5",
    "stack": f"stack estimators=[2,8,'gp'] {SHORT}",
}
CLOCKS = re.compile("seconds")


def table() -> pd.DataFrame:
    """Return 90 rows of a number, a category and a target, of which one lacks the target."""
    rng = np.random.default_rng(0)
    dose, site = rng.uniform(0, 10, 90), rng.choice(["north", "south", "west"], 90)
    y = 50 + 8 * np.sin(dose / 2) + 5 * (site == "west") + rng.normal(0, 2, 90)
    return pd.DataFrame({"dose": dose, "site": site, "y": np.r_[np.nan, y[1:]]})


def without_clocks(value: Any) -> Any:
    """Return JSON's values, less the times."""
    if isinstance(value, dict):
        return {k: without_clocks(v) for k, v in value.items() if not CLOCKS.search(k)}
    return [*map(without_clocks, value)] if isinstance(value, list) else value


def record(out: Path, name: str) -> dict[str, Any]:
    """Return all that one case gives, by name."""
    model, *settings = CASES[name].split()
    command = ["fit", str(out / "table.csv"), "--target", "y", "--model", model, "--overwrite"]
    command += ["--out", str(out / name), *(f"--set={s}" for s in [*settings, "progress=false"])]
    app(command, standalone_mode=False)
    fit, rows = pystan_mix.load(out / name / "model.nc"), table()[1:30]
    page = (out / name / "report.html").read_text(encoding="utf-8")
    found = {
        "summary": without_clocks(json.loads((out / name / "summary.json").read_text())),
        "report": re.sub(r'src="[^"]*"', "", page).splitlines(),
        "frame": fit.predict_frame(rows).to_numpy(),
        "interval of the mean": fit.predict_interval(rows, 0.5, of="mean"),
        "density": fit.log_predictive_density(rows, rows["y"]),
        "draws of f": fit.predict_draws(rows),
    }
    if name in ("direct", "gibbs", "gp-stan"):
        fit.extend()
    if model in ("gp", "online"):
        fit.partial_fit(rows[["dose", "site"]], rows["y"] + 1)
    public = {k: v for k, v in vars(fit).items() if re.fullmatch("[a-z].*_", k)}
    found["attributes"] = without_clocks(
        {k: v for k, v in public.items() if isinstance(v, int | float | str | np.ndarray)}
    )
    found["tree"] = {
        f"{group.path}/{key}": part.to_numpy()
        for group in fit.datatree_.subtree
        for key, part in group.dataset.items()
    }
    return json.loads(json.dumps(found, default=lambda array: array.tolist()))


def differences(old: Any, new: Any, where: str) -> list[str]:
    """Name what is missing from `new`, or differs by more than rounding. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [d for key in old for d in differences(old[key], new.get(key), f"{where}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [d for pair in zip(old, new, strict=True) for d in differences(*pair, where)][:3]
    if isinstance(old, float) and isinstance(new, float):
        same = np.isclose(old, new, rtol=1e-9, atol=1e-12, equal_nan=True)
        return [] if same else [f"{where}: {old} became {new}"]
    return [] if old == new else [f"{where}: {old!s:.200} became {new!s:.200}"]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--against", type=Path, help="the --out of an earlier run")
    arguments.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    given = arguments.parse_args()
    warnings.simplefilter("ignore")
    given.out.mkdir(parents=True, exist_ok=True)
    table().to_csv(given.out / "table.csv", index=False)
    changed = []
    for name in given.cases:
        found = record(given.out, name)
        (given.out / f"{name}.json").write_text(json.dumps(found))
        if given.against:
            old = json.loads((given.against / f"{name}.json").read_text())
            changed += differences(old, found, name)
    if given.against:
        print("\n".join(changed) or "Every number is as it was.", file=sys.stderr)
    sys.exit(bool(changed))


if __name__ == "__main__":
    main()
