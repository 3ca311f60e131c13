"""`pystan-mix setup`: do ahead of time what the first fit would."""

from pystan_mix.engine.build import Program, kernel_program
from pystan_mix.engine.parallel import parallel_map
from pystan_mix.engine.toolchain import cache_root, find_toolchain
from pystan_mix.gp.hermite_nuts import PROGRAM as GP_PROGRAM
from pystan_mix.words import say

PROGRAMS = [kernel_program("direct"), kernel_program("conditional"), GP_PROGRAM]
PROGRAMS += [kernel_program("network_family"), kernel_program("gp_family")]


def run_setup() -> None:
    toolchain = find_toolchain()
    parallel_map(Program.executable, PROGRAMS, n_jobs=2)  # a compiler takes about 2 GB
    say(f"CmdStan {toolchain.version} is in {toolchain.cmdstan}")
    say(f"{len(PROGRAMS)} compiled programs are in {cache_root() / 'programs'}")
