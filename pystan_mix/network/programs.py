"""Choose the Stan program that holds a network."""

from pystan_mix.network.family_program import FamilyProgram
from pystan_mix.network.model import Network
from pystan_mix.network.paper_program import PaperProgram
from pystan_mix.network.program import NetworkProgram


def program_of(network: Network) -> NetworkProgram:
    """Return the fused program where it applies, since it is the quicker."""
    return PaperProgram(network) if network.is_paper_model else FamilyProgram(network)
