"""How a job ends early: by CmdStan's failure, or by a signal."""


class StanError(RuntimeError):
    """CmdStan could not be provisioned, could not compile a program, or failed while running.

    It is a `RuntimeError`. Its message gives the cause, in CmdStan's words where it has any.

    Args:
        *args: The message, as for any exception.
    """


def exit_on_signal(number: int, _frame: object) -> None:
    """Turn a signal into SystemExit, so that every context is left in order."""
    # A shell reports this status for a process that the signal ended.
    raise SystemExit(128 + number)
