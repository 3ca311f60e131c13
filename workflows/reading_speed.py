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
SHEET_ROW = b"<row><c><v>1</v></c><c><v>2</v></c></row>"
REFUSED = 2  # the command's exit status


def seconds(call: Callable[[], object], repeats: int = 3) -> float:
    """Return the least time of a few calls."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def table(path: Path, rows: int, inputs: int) -> Path:
    """Write a CSV file of random numbers, and return its path."""
    numbers = np.random.default_rng(0).normal(size=(rows, inputs + 1)).round(4)
    input_names = [f"x{j}" for j in range(inputs)]
    pd.DataFrame(numbers, columns=[*input_names, "y"]).to_csv(path, index=False)
    return path


def long_workbook(path: Path, rows: int) -> Path:
    """Repeat a short workbook's last row, which no library would write so many times."""
    short = path.with_stem("short")
    pd.DataFrame({"x": [1], "y": [2]}).to_excel(short, index=False)
    with zipfile.ZipFile(short) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            content = old.read(name)
            if name == SHEET:
                content = content.replace(b"</sheetData>", SHEET_ROW * rows + b"</sheetData>")
            new.writestr(name, content)
    return path


def reading(path: Path) -> float:
    """Return the seconds that the table takes to read."""
    return seconds(lambda: read_table(path))


def refusal(path: Path, model: str, target: str = "y") -> float:
    """Return the seconds that the command takes to start and to refuse the fit."""
    command = [sys.executable, "-m", "pystan_mix", "fit", str(path), "--target", target]
    command += ["--model", model, "--out", str(path.with_name("out"))]

    def run() -> None:
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != REFUSED:
            raise RuntimeError(f"{path} was not refused: {result.stderr}")

    return seconds(run, repeats=2)


def print_readings(csv: Path) -> None:
    long = reading(table(csv, rows=1000, inputs=20))
    wide = reading(table(csv, rows=20, inputs=1000))
    print(f"Read 1,000 x 20 in {long:.2f} s, and 20 x 1,000 in {wide / long:.1f} times that.")


def print_refusals(csv: Path) -> None:
    least = refusal(table(csv, rows=20, inputs=2), "gp", target="absent")
    print(f"The command starts and refuses a wrong target in {least:.1f} s. In multiples of that:")
    for rows, inputs, model in (
        (20, 600, "gp"),
        (20, 6000, "network"),
        (2000, 6000, "gp"),
        (7_000_000, 1, "network"),
    ):
        ratio = refusal(table(csv, rows, inputs), model) / least
        print(f"  {rows:,} x {inputs:,} for the {model}: {ratio:.1f}")
    workbook = long_workbook(csv.with_suffix(".xlsx"), rows=7_000_000)
    ratio = refusal(workbook, "network") / least
    print(f"  a workbook of 7,000,000 rows: {ratio:.1f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        csv = Path(folder) / "table.csv"
        print_readings(csv)
        print_refusals(csv)


if __name__ == "__main__":
    main()
