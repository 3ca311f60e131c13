"""The package's shape: imports go one way, privacy is respected, and help() is enough."""

import ast
import inspect
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import pystan_mix

ROOT = Path(pystan_mix.__file__).parent
# A folder imports only from those before it.
ORDER = """words settings theory tables formula engine core families terms diagnostics chains
    solvers gp network online trees stack effects verdict storage report estimators commands
    cli __main__""".split()  # noqa: SIM905
# Imported late to save time, and not to dodge a circle: the first test counts them all the same.
LATE = {("cli", home) for home in ("commands", "effects", "estimators", "tables")}
LATE |= {("estimators", "report")}
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in sorted(ROOT.rglob("*.py"))
    if path != ROOT / "__init__.py"
}


def imported(module, tree):
    """Yield each of our modules that `tree` imports, with the name that is taken from it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            parts = (node.module or "").split(".")
            parts = [*module.split(".")[: -node.level], *parts] if node.level else parts[1:]
            if node.level or node.module.split(".")[0] == "pystan_mix":
                for name in (alias.name for alias in node.names):
                    tries = [
                        [*parts, name],
                        [*parts, name, "__init__"],
                        parts,
                        [*parts, "__init__"],
                    ]
                    paths = [".".join(filter(None, each)) for each in tries]
                    yield from [(path, name) for path in paths if path in TREES][:1]


def folder(module):
    return module.split(".")[0]


def test_imports_go_one_way_and_make_no_circle():
    graph = {module: {home for home, _ in imported(module, tree)} for module, tree in TREES.items()}
    assert len(graph["estimators.base"]) > 5
    assert not [
        (module, home)
        for module, homes in graph.items()
        for home in homes
        if ORDER.index(folder(home)) > ORDER.index(folder(module))
    ]
    TopologicalSorter(graph).prepare()  # raises at a circle


def test_no_import_of_ours_is_deferred():
    deferred = {
        (folder(module), folder(home))
        for module, tree in TREES.items()
        for node in tree.body
        if not isinstance(node, ast.ImportFrom)
        for home, _ in imported(module, node)
    }
    assert deferred <= LATE


def test_nothing_uses_the_private_member_of_another():
    def private(name):
        return name.startswith("_") and not name.endswith("__")

    members = [
        f"{module}: {ast.unparse(node)}"
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and private(node.attr)
        and ast.unparse(node.value) not in ("self", "cls", "super()")
    ]
    names = [
        (m, name) for m, tree in TREES.items() for _, name in imported(m, tree) if private(name)
    ]
    assert (members, names) == ([], [])


def public_things():
    for home in (pystan_mix, pystan_mix.theory):
        for name in home.__all__:
            if callable(thing := getattr(home, name)):
                yield pytest.param(thing, id=name)
            for key, method in inspect.getmembers(thing, inspect.isroutine):
                ours = (getattr(method, "__module__", None) or "").startswith("pystan_mix")
                if inspect.isclass(thing) and ours and not key.startswith("_"):
                    yield pytest.param(method, id=f"{name}.{key}")


@pytest.mark.parametrize("thing", list(public_things()))
def test_help_gives_every_argument_and_the_result(thing):
    text = inspect.getdoc(thing)
    assert text
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return
    signature = inspect.signature(thing)
    lacking = [n for n in signature.parameters if not re.search(rf"^ +\**{n}: ", text, re.M)]
    assert lacking in ([], ["self"])
    if inspect.isroutine(thing) and signature.return_annotation is not None:
        assert "Returns:" in text
