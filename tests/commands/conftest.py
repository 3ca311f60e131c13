import sys
import warnings

import pytest

from pystan_mix import cli


@pytest.fixture
def command(monkeypatch, capsys):
    """Run `pystan-mix` in this process. Return its status, stdout and stderr."""
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["pystan-mix", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    return run
