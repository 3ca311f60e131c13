"""`pystan-mix setup`: do ahead of time what the first fit would."""

from pystan_mix.engine.build import Program, kernel_program
from pystan_mix.engine.parallel import parallel_map
from pystan_mix.engine.toolchain import cache_root, find_toolchain
from pystan_mix.gp.hermite_nuts import PROGRAM as GP_PROGRAM
from pystan_mix.words import say

PROGRAMS = [
    kernel_program("direct"),
    kernel_program("conditional"),
    GP_PROGRAM,
    kernel_program("network_family"),
    kernel_program("gp_family"),
]
_COMPILERS_AT_ONCE = 2  # Each takes about 2 GB.


def run_setup() -> None:
    """Find or install CmdStan, and compile the programs."""
    toolchain = find_toolchain()
    parallel_map(Program.executable, PROGRAMS, n_jobs=_COMPILERS_AT_ONCE)
    say(f"CmdStan {toolchain.version} is in {toolchain.cmdstan}")
    say(f"{len(PROGRAMS)} compiled programs are in {cache_root() / 'programs'}")
