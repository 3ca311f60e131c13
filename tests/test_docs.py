"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pystan_mix.engine.toolchain import find_toolchain

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# `sh` blocks are run too; `console` blocks need data or hours, and are not.
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def with_examples():
    for page in PAGES:
        if EXAMPLE.search(text := page.read_text(encoding="utf-8")):
            own_build = "CmdStanModel" in text
            yield pytest.param(page, id=name_of(page), marks=[pytest.mark.slow] * own_build)


@pytest.mark.parametrize("page", list(with_examples()))
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    steps = [
        code
        if language == "python"
        else f"__import__('subprocess').check_call({['sh', '-ec', code]})"
        for language, code in EXAMPLE.findall(page.read_text(encoding="utf-8"))
    ]
    (tmp_path / "example.py").write_text("\n".join(steps), encoding="utf-8")
    shutil.copytree(ROOT / "stan", tmp_path / "stan")
    environment = find_toolchain().environment()
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    result = subprocess.run(
        [sys.executable, "example.py"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_has_its_file_and_heading(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [name for name in map(name_of, PAGES[1:]) if f"]({name})" not in readme] == []
