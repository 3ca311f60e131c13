"""Codes in a table, which a terminal would obey, are spelt out wherever text leaves."""

import ast
import io
import sys
import unicodedata
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pystan_mix
from pystan_mix import TruncatedGPRegressor, words
from pystan_mix.commands import results

CODES = "\x1b]0;title\x07\x9b2J\x08\x7f\u202e"
LEAK, SITE, TARGET = (f"{name}{CODES}" for name in ("leak", "site", "y"))
EXACT = ("--model", "gp", "--set", "method=exact")


def controls(text):
    return {letter for letter in text if unicodedata.category(letter)[0] == "C"} - {"\n"}


@pytest.fixture
def table():
    """A table whose verdict is bad, and names a column."""
    rng = np.random.default_rng(0)
    leak, sites = rng.uniform(0, 9, 60), rng.choice([f"north{CODES}", "south"], 60)
    return pd.DataFrame({LEAK: leak, SITE: sites, TARGET: 2 * leak + rng.normal(0, 1e-3, 60)})


def test_only_control_characters_are_spelt_out():
    assert words.printable("a\x1b[1m\r\n\t\x85\udc9b") == r"a\x1b[1m\r\n\t\x85\udc9b"
    ordinary = "é 日本\u00a0می\u200cشود C:\\data"
    assert words.printable(ordinary) == ordinary


def test_a_warning_is_spelt_out_and_blames_its_caller():
    with pytest.warns(RuntimeWarning) as caught:
        words.warn("one\x1b\ntwo", RuntimeWarning)
    assert (str(caught[0].message), caught[0].filename) == ("one\\x1b\ntwo", __file__)


def test_the_verdict_and_the_warnings_in_python(table):
    X = table[[LEAK, SITE]]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = TruncatedGPRegressor(method="exact", random_state=0).fit(X, table[TARGET])
        model.predict(X.assign(**{SITE: f"new{CODES}"}))
        model.effect(LEAK, [99])
    found = model.diagnose()
    assert r"leak\x1b" in str(found)
    assert len(caught) >= 2
    said = [str(found), *found.problems, *found.notes, *(str(each.message) for each in caught)]
    said += [each.cause + each.cure for each in found.findings]
    assert not controls("".join(said))


def test_every_command_on_a_terminal_and_csv_in_a_pipe(command, table, tmp_path, monkeypatch):
    path, out = tmp_path / f"t{CODES}.csv", tmp_path / f"out{CODES}"
    table.to_csv(path, index=False)
    monkeypatch.setattr(results, "write_report", lambda *_: None)
    monkeypatch.setattr("pystan_mix.report.layout.write_report", lambda *_: None)
    fit = ("fit", path, "--target", TARGET, "--out", out, *EXACT)
    with monkeypatch.context() as terminal:
        terminal.setattr(sys.stdout, "isatty", lambda: True)
        for expected, arguments in [
            (0, fit),
            (2, fit),  # the folder is taken
            (0, ("predict", out, path, "--keep-all")),
            (2, ("predict", out, tmp_path / f"absent{CODES}.csv")),
            (0, ("effects", out)),
            (0, ("effects", out, SITE)),
            (0, ("effects", out, LEAK, "--by", SITE)),
            (0, ("effects", out, SITE, "--by", LEAK)),
            (0, ("report", out / "model.nc", "--out", out / "again.html")),
        ]:
            status, stdout, stderr = command(*arguments)
            assert status == expected, stderr
            assert r"\x1b" in stdout + stderr
            assert not controls(stdout + stderr), arguments
    piped = pd.read_csv(io.StringIO(command("predict", out, path, "--keep-all")[1]))
    assert list(piped[SITE]) == list(table[SITE])


def test_no_message_goes_around_say_and_warn():
    package = Path(pystan_mix.__file__).parent
    direct = [
        f"{path.relative_to(package)}:{node.lineno}"
        for path in package.rglob("*.py")
        if path != Path(words.__file__)
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("print", "warnings.warn")
    ]
    assert direct == [], "use say or warn from pystan_mix.words"
