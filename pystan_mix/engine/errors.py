"""How a job ends early: by CmdStan's failure, or by a signal."""


class StanError(RuntimeError):
    """CmdStan could not be provisioned, could not compile a program, or failed while running."""


def exit_on_signal(number: int, _frame: object) -> None:
    """Turn a signal into SystemExit, so that every context is left in order."""
    raise SystemExit(128 + number)
