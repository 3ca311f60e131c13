"""Compile each Stan program once, under a lock, into the per-user cache."""

import hashlib
import platform
import subprocess
import sys
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from pystan_mix.engine.errors import StanError
from pystan_mix.engine.toolchain import Toolchain, cache_root, find_toolchain, make_once
from pystan_mix.words import say

# cmdstanpy changes the working directory and reads os.environ while it compiles, so a child
# process does it. Its input closes when we stop, however we stop, and it then ends make and the
# compiler, which are in its process group.
_COMPILE = """
import os, signal, sys, threading
threading.Thread(target=lambda: (os.read(0, 1), os.killpg(0, signal.SIGTERM)), daemon=True).start()
import cmdstanpy
program, header = sys.argv[1:]
options = {"O1": True} if header.endswith("resident.hpp") else {}
try:
    cmdstanpy.compile_stan_file(program, stanc_options=options, user_header=header)
except ValueError as error:
    sys.exit(str(error))
"""


def stan_folder() -> Path:
    """Return the Stan sources: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).resolve().parent.parent
    return package / "stan" if (package / "stan").is_dir() else package.parent / "stan"


@dataclass(frozen=True)
class Program:
    """`stan/<name>.stan`, with the files under `stan/` that it is built beside.

    The first header among them, or else `resident.hpp`, is CmdStan's user header. Files in `tuned/`
    stand in for those outside it.
    """

    name: str
    includes: tuple[str, ...] = ()

    def executable(self) -> Path:
        """Return the compiled program, building it on first use."""
        toolchain = find_toolchain()
        recipe = repr((_sources(self), _COMPILE, toolchain, platform.machine()))
        key = hashlib.sha256(recipe.encode())
        folder = cache_root() / "programs" / f"{self.name}-{key.hexdigest()[:16]}"
        make_once(folder, partial(self._compile, toolchain))
        return folder / self.name

    def _compile(self, toolchain: Toolchain, folder: Path) -> None:
        say(f"Compiling {self.name}.stan (once; about a minute).", file=sys.stderr)
        folder.mkdir()
        for name, content in _sources(self).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
        headers = [folder / name for name in _sources(self) if name.endswith(".hpp")]
        log = folder / "compile.log"
        arguments = [folder / f"{self.name}.stan", headers[0]]
        with (
            log.open("wb") as output,
            subprocess.Popen(
                [sys.executable, "-c", _COMPILE, *map(str, arguments)],
                env=toolchain.environment() | {"TMPDIR": str(folder)},
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            ) as child,
        ):
            child.wait()
        if child.returncode:
            lines = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
            reasons = [line for line in lines if "error" in line.lower()][:6] or lines[-6:]
            message = [
                f"CmdStan {toolchain.version} could not compile {self.name}.stan:",
                *(line[:300] for line in reasons),
                f"The full output is in {log}.",
                toolchain.version_advice(),
            ]
            raise StanError("\n".join(message).strip())


@cache
def _sources(program: Program) -> dict[str, bytes]:
    """Read once, so that a build matches its key even if the package is upgraded meanwhile."""
    names = (f"{program.name}.stan", *program.includes, "tuned/resident.hpp", "tuned/legs.hpp")
    return {name.removeprefix("tuned/"): (stan_folder() / name).read_bytes() for name in names}


# What a program is built beside. The C++ kernel stands in for the functions of the same name.
_FUNCTIONS = ("network.stanfunctions",)
_HEADERS = ("kernel.hpp", "dispatch.hpp", "ball.hpp", "sweep.hpp", "arrays.hpp")
_INCLUDES = ("ridge.stanfunctions",)
# And what a program for any family needs besides.
_FAMILY_FUNCTIONS = ("latent.stanfunctions",)
_FAMILY_HEADERS = ("latent.hpp", "likelihood.hpp", "families.hpp")
_FAMILY_INCLUDES = (
    "rows.standata",
    "terms.standata",
    "terms.stanfunctions",
    "families.stanfunctions",
)


@cache
def kernel_program(name: str, kernel: str = "auto") -> Program:
    """Return a program that can use the C++ kernel; with `kernel="stan"`, built without it."""
    functions = [*_FUNCTIONS]
    headers = [*_HEADERS]
    includes = [*_INCLUDES]
    if name.endswith("_family"):
        functions += _FAMILY_FUNCTIONS
        headers = [*_FAMILY_HEADERS, *headers]  # the first includes the others
        includes += _FAMILY_INCLUDES
        for path in sorted(stan_folder().glob("families/*.stanfunctions")):
            includes.append(f"families/{path.name}")
    if kernel == "stan":
        return Program(name, (*functions, *includes))
    tuned = [f"tuned/{file}" for file in (*functions, *headers)]
    return Program(name, (*tuned, *includes))
