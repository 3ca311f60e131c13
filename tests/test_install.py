"""The package as a user gets it: built, installed elsewhere, and with an empty cache."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import psutil
import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
SOURCES = ("pystan_mix", "stan", "pyproject.toml", "README.md", "LICENSE", ".gitignore")
CROSS_VALIDATE = """
import numpy as np, pystan_mix
from sklearn.model_selection import cross_val_score
X = np.random.default_rng(0).uniform(-1, 1, (40, 1))
model = pystan_mix.NetworkRegressor(2, sampler="direct", warmup=100, draws=100, random_state=0)
print(cross_val_score(model, X, X[:, 0] + 0.1 * np.sin(99 * X[:, 0]), cv=2, n_jobs=2).min())
"""


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def install(folder, requirement):
    """Install into a new environment that borrows this one's libraries, but not its checkout."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    python = folder / "bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", requirement)
    (site,) = folder.glob("lib/python*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return site


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for name in SOURCES:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, folder / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.org")
    for words in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run(*git, *words, cwd=folder)
    return folder


def files(site):
    package = site / "pystan_mix"
    found = (path for path in package.rglob("*") if path.is_file())
    return {path.relative_to(package): path.read_bytes() for path in found if path.suffix != ".pyc"}


def test_a_wheel_provisions_heals_compiles_once_and_runs_the_demo(repository, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", repository)  # by an sdist
    site = install(tmp_path / "wheel", next(tmp_path.glob("dist/*.whl")))
    installed = files(site)
    assert installed == files(install(tmp_path / "git", f"git+{repository.as_uri()}"))

    cache, python = tmp_path / "cache", tmp_path / "wheel/bin/python"
    environment = {k: v for k, v in os.environ.items() if k not in ("CMDSTAN", "PYTHONPATH")}
    options = {"env": environment | {"PYSTAN_MIX_CACHE": str(cache)}, "cwd": tmp_path}
    command = tmp_path / "wheel/bin/pystan-mix"

    # A first run is killed while it compiles, and takes the compiler with it.
    with subprocess.Popen(
        [command, "setup"], stderr=subprocess.PIPE, text=True, **options
    ) as first:
        try:
            assert f"from conda-forge to {cache}" in first.stderr.readline()
            while first.poll() is None and not list(cache.glob("programs/direct-*/direct.hpp")):
                time.sleep(0.1)
            children = psutil.Process(first.pid).children(recursive=True)
        finally:
            first.kill()
    alive = psutil.wait_procs(children, timeout=10)[1]
    assert children
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)

    both = run(python, "-c", CROSS_VALIDATE, **options)
    assert float(both.stdout) > 0.9
    assert both.stderr.count("Compiling direct.stan") == 1
    assert "Downloading" not in both.stderr

    run(command, "demo", "--out", "out", **options)
    assert json.loads((tmp_path / "out/summary.json").read_text())["converged"]
    assert files(site) == installed, "an install must work where it cannot be written to"
    shutil.rmtree(cache)


def test_the_lowest_versions_that_we_declare_pass_the_table_and_estimator_tests(tmp_path):
    uv, python = (sys.executable, "-m", "uv"), tmp_path / "lowest/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "lowest")
    # Only built wheels: the oldest releases have none for a newer Python, and would be compiled.
    add = (*uv, "pip", "install", "--python", python, "--only-binary", ":all:")
    environment = os.environ | {"UV_CACHE_DIR": str(tmp_path / "cache"), "UV_NATIVE_TLS": "1"}
    run(*add, "--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml", env=environment)
    run(*add, "pytest", "hypothesis", "polars", "psutil", env=environment)
    tests = ("tests/tables", "tests/estimators", "tests/commands/test_commands.py")
    run(python, "-m", "pytest", "-q", "-m", "not slow", "-p", "no:cacheprovider", *tests, cwd=ROOT)
    shutil.rmtree(tmp_path)


def test_a_fit_goes_to_arviz_1(tmp_path):
    uv, python = (sys.executable, "-m", "uv"), tmp_path / "newest/bin/python"
    environment = os.environ | {"UV_CACHE_DIR": str(tmp_path / "cache"), "UV_NATIVE_TLS": "1"}
    # ArviZ 1 needs Python 3.12, which uv finds or fetches. pyenv hides it unless it is named.
    wanted = sys.executable if sys.version_info >= (3, 12) else "3.12"
    named = environment | {"PYENV_VERSION": "3.12"}
    run(*uv, "venv", "--python", wanted, tmp_path / "newest", env=named)
    add = (*uv, "pip", "install", "--python", python, "--only-binary", ":all:")
    run(*add, "-r", ROOT / "pyproject.toml", "arviz>=1", "pytest", "hypothesis", env=environment)
    test = "tests/estimators/test_arviz.py"
    run(python, "-m", "pytest", "-q", "-p", "no:cacheprovider", test, cwd=ROOT)
    shutil.rmtree(tmp_path)
