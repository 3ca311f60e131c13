"""How the time to read a table depends on its shape, and how soon one that is too large is refused.

Usage: python workflows/reading_speed.py
"""

import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from pystan_mix.tables import read_table

SHEET = "xl/worksheets/sheet1.xml"


def seconds(call: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def table(path: Path, rows: int, inputs: int) -> Path:
    numbers = np.random.default_rng(0).normal(size=(rows, inputs + 1)).round(4)
    pd.DataFrame(numbers, columns=[*(f"x{j}" for j in range(inputs)), "y"]).to_csv(
        path, index=False
    )
    return path


def long_workbook(path: Path, rows: int) -> Path:
    """Repeat a short workbook's last row, which no library would write so many times."""
    pd.DataFrame({"x": [1], "y": [2]}).to_excel(short := path.with_stem("short"), index=False)
    with zipfile.ZipFile(short) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            more = b"<row><c><v>1</v></c><c><v>2</v></c></row>" * rows * (name == SHEET)
            new.writestr(name, old.read(name).replace(b"</sheetData>", more + b"</sheetData>"))
    return path


def refusal(path: Path, model: str, target: str = "y") -> float:
    command = [sys.executable, "-m", "pystan_mix", "fit", str(path), "--target", target]
    command += ["--model", model, "--out", str(path.with_name("out"))]

    def run() -> None:
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 2:
            raise RuntimeError(f"{path} was not refused: {result.stderr}")

    return seconds(run, repeats=2)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        csv = Path(name) / "table.csv"
        times = []
        for shape in ((1000, 20), (20, 1000)):
            table(csv, *shape)
            times.append(seconds(lambda: read_table(csv)))
        long, wide = times
        print(f"Read 1,000 x 20 in {long:.2f} s, and 20 x 1,000 in {wide / long:.1f} times that.")
        least = refusal(table(csv, 20, 2), "gp", target="absent")
        print(
            f"The command starts and refuses a wrong target in {least:.1f} s. In multiples of that:"
        )
        for rows, inputs, model in (
            (20, 600, "gp"),
            (20, 6000, "network"),
            (2000, 6000, "gp"),
            (7_000_000, 1, "network"),
        ):
            ratio = refusal(table(csv, rows, inputs), model) / least
            print(f"  {rows:,} x {inputs:,} for the {model}: {ratio:.1f}")
        ratio = refusal(long_workbook(csv.with_suffix(".xlsx"), 7_000_000), "network") / least
        print(f"  a workbook of 7,000,000 rows: {ratio:.1f}")


if __name__ == "__main__":
    main()
