"""The one exception that the engine raises."""


class StanError(RuntimeError):
    """CmdStan could not be provisioned, could not compile a program, or failed while running."""
