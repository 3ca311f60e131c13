"""Compile each Stan program once, under a lock, into the per-user cache."""

import hashlib
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock

from pystan_mix.engine.errors import StanError
from pystan_mix.engine.toolchain import Toolchain, cache_root, find_toolchain

# cmdstanpy changes the working directory and reads os.environ while it compiles, so a child
# process does it.
_COMPILE = """
import sys, cmdstanpy
program, header = sys.argv[1:]
options = {} if header else {"O1": True}
try:
    cmdstanpy.compile_stan_file(program, stanc_options=options, user_header=header or None)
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

    If one of them is a `kernel.hpp`, that is CmdStan's user header.
    """

    name: str
    includes: tuple[str, ...] = ()

    def executable(self) -> Path:
        """Return the compiled program, building it on first use."""
        toolchain = find_toolchain()
        key = hashlib.sha256(f"{_digest(self)}{toolchain}{platform.machine()}".encode())
        folder = cache_root() / "programs" / f"{self.name}-{key.hexdigest()[:16]}"
        complete = folder / "complete"
        if not complete.exists():
            folder.parent.mkdir(exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not complete.exists():
                    self._compile(toolchain, folder)
                    complete.touch()
        return folder / self.name

    def sources(self) -> list[Path]:
        """Return the files that the executable depends on."""
        return [stan_folder() / name for name in (f"{self.name}.stan", *self.includes)]

    def _compile(self, toolchain: Toolchain, folder: Path) -> None:
        print(f"Compiling {self.name}.stan (once; about half a minute).", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for source in self.sources():
            shutil.copyfile(source, folder / source.name)
        header = folder / "kernel.hpp"
        arguments = [folder / f"{self.name}.stan", header if header.exists() else ""]
        child = subprocess.run(
            [sys.executable, "-c", _COMPILE, *map(str, arguments)],
            env=toolchain.environment(),
            cwd=folder,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if child.returncode:
            log = folder / "compile.log"
            log.write_text(child.stdout + child.stderr, encoding="utf-8")
            lines = child.stderr.strip().splitlines()
            reasons = [line for line in lines if "error" in line.lower()][:6] or lines[-6:]
            raise StanError(
                f"CmdStan {toolchain.version} could not compile {self.name}.stan:\n"
                + "\n".join(line[:300] for line in reasons)
                + f"\nThe full output is in {log}."
            )


@cache
def _digest(program: Program) -> str:
    digest = hashlib.sha256(_COMPILE.encode())
    for source in program.sources():
        digest.update(source.name.encode() + source.read_bytes())
    return digest.hexdigest()
