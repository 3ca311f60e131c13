"""Find CmdStan, or provision it and its compiler from conda-forge."""

import hashlib
import os
import re
import shutil
import stat
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock

from pystan_mix.engine import download
from pystan_mix.engine.errors import StanError
from pystan_mix.words import say

# The series is pinned, so that every user's download is the same release of Stan.
_SERIES = "2.39"
# This is the oldest CmdStan that cmdstanpy 2 supports.
_OLDEST = (2, 37)
# `resident.hpp` uses Stan's internal headers, which a later release is free to change.
_NEWEST_TESTED = (2, 39)
_TESTED = "CmdStan {}.{} to {}.{}".format(*_OLDEST, *_NEWEST_TESTED)
_CURE = f"Point CMDSTAN at {_TESTED}, or unset it to have one downloaded."
# make passes paths to the compiler unquoted, so the cache's path may hold only these characters.
_SAFE_PATH = re.compile(r"[\w@+./-]+", re.ASCII)


@dataclass(frozen=True)
class Toolchain:
    """A CmdStan tree and the way to call its compiler."""

    cmdstan: Path
    version: str

    @property
    def series(self) -> tuple[int, ...]:
        """The major and minor version, such as (2, 39)."""
        numbers = re.findall(r"\d+", self.version)
        return tuple(int(number) for number in numbers[:2])

    def version_advice(self) -> str:
        """Return what a failed build should add about this version: nothing, if it is tested."""
        if self.series <= _NEWEST_TESTED:
            return ""
        return (
            f"CmdStan {self.version} is newer than any that pystan-mix is tested with, and may "
            f"have changed the internal headers that the programs use. {_CURE}"
        )

    def environment(self) -> dict[str, str]:
        """Return the variables under which make builds a program."""
        environment = {**os.environ, "CMDSTAN": str(self.cmdstan)}
        tools = self.cmdstan.parent
        compilers = [*tools.glob("*-conda-*-c++"), *tools.glob("*-apple-*-clang++")]
        if compilers:
            # A conda CmdStan links only with its own compiler, and an activated environment's
            # flags would put -O2 after CmdStan's -O3.
            for name in ("CFLAGS", "CPPFLAGS", "CXXFLAGS", "LDFLAGS"):
                environment.pop(name, None)
            environment["CXX"] = compilers[0].name
            search_path = os.environ.get("PATH", os.defpath)
            environment["PATH"] = f"{tools}{os.pathsep}{search_path}"
            if sys.platform == "darwin" and "SDKROOT" not in environment:
                environment["SDKROOT"] = _macos_sdk()
        # Under `make demo`, the outer make's variables and job server must not reach CmdStan's.
        for name in ("MAKEFLAGS", "MAKELEVEL", "MFLAGS"):
            environment.pop(name, None)
        return environment


def cache_root() -> Path:
    """Return the per-user folder that holds the toolchain and the compiled programs."""
    chosen = os.environ.get("PYSTAN_MIX_CACHE") or platformdirs.user_cache_dir("pystan-mix")
    root = Path(chosen).expanduser().resolve()
    if not _SAFE_PATH.fullmatch(str(root)):
        return _private_stand_in(root)
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StanError(
            f"Cannot create the cache folder {root}: {error.strerror}. "
            "Set PYSTAN_MIX_CACHE to a folder that you can write to."
        ) from error
    return root


def _private_stand_in(root: Path) -> Path:
    """Return a folder to use for `root`, whose name make would pass to the compiler unquoted."""
    digest = hashlib.sha256(os.fsencode(root)).hexdigest()[:12]
    folder = Path("/var/tmp") / f"pystan-mix-{os.getuid()}-{digest}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    # Anyone may write to /var/tmp, and the programs in this folder will be run.
    is_own_folder = status.st_uid == os.getuid() and stat.S_ISDIR(status.st_mode)
    is_open_to_others = bool(status.st_mode & (stat.S_IRWXG | stat.S_IRWXO))
    if not is_own_folder or is_open_to_others:
        raise StanError(
            f"CmdStan cannot be built under {root}, and its stand-in {folder} is not private to "
            "you. Set PYSTAN_MIX_CACHE to a path without spaces or accents."
        )
    return folder


def make_once(folder: Path, make: Callable[[Path], None]) -> None:
    """Have `make` create a folder of the cache, under a lock, unless it is already complete."""
    complete = folder / "complete"
    if complete.exists():
        return
    folder.parent.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if complete.exists():  # Another process made it while this one waited for the lock.
            return
        # A conda prefix's path is written into its files, so it cannot be staged elsewhere. It is
        # made in place, once the remains of any interrupted attempt are gone.
        shutil.rmtree(folder, ignore_errors=True)
        make(folder)
        complete.touch()


def find_toolchain() -> Toolchain:
    """Return the CmdStan that `CMDSTAN` names, or else ours, provisioning it on first use."""
    if sys.platform == "win32":
        raise StanError(
            "pystan-mix cannot run CmdStan on Windows. Fit under WSL, or use the Gaussian "
            "process with method='exact', which needs no CmdStan."
        )
    given = os.environ.get("CMDSTAN")
    if given:
        return _inspect(Path(given).expanduser().resolve())
    prefix = cache_root() / f"cmdstan-{_SERIES}"
    make_once(prefix, _provision)
    return _inspect(prefix / "bin" / "cmdstan")


def _inspect(cmdstan: Path) -> Toolchain:
    """Return the toolchain in a folder, refusing one that is not a CmdStan that we can use."""
    makefile = cmdstan / "makefile"
    text = makefile.read_text(encoding="utf-8") if makefile.is_file() else ""
    version_line = re.search(r"^CMDSTAN_VERSION := (\d+\.\d+\S*)", text, re.MULTILINE)
    if not version_line:
        raise StanError(f"{cmdstan} is not a CmdStan folder. {_CURE}")
    toolchain = Toolchain(cmdstan, version=version_line[1])
    if toolchain.series < _OLDEST:
        raise StanError(f"{cmdstan} holds CmdStan {toolchain.version}, which is too old. {_CURE}")
    return toolchain


def _provision(prefix: Path) -> None:
    say(
        f"Downloading CmdStan {_SERIES} and a C++ compiler from conda-forge to {prefix} "
        "(once; about 200 MB, 1.1 GB unpacked).",
        file=sys.stderr,
    )
    try:
        download.run_until_interrupted(_install(prefix))
    except Exception as error:  # rattler's exceptions share no narrower base class.
        raise StanError(
            f"Could not get CmdStan from conda-forge: {error}\nRun `pystan-mix setup` again with "
            f"a network connection, or install {_TESTED} and set CMDSTAN to its folder."
        ) from error


async def _install(prefix: Path) -> None:
    await download.install(f"cmdstan {_SERIES}.*", prefix, prefix.parent / "downloads")


def _macos_sdk() -> str:
    """Return the system's headers, which conda's compiler does not look for by itself."""
    try:
        return subprocess.check_output(["xcrun", "--show-sdk-path"], text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        raise StanError(
            "Compiling needs Apple's command line tools. Run `xcode-select --install`."
        ) from None
