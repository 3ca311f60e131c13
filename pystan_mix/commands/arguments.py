"""Refuse a command line of which some part would be ignored, before any work starts.

The help imports this, so it must import nothing heavy.
"""

from copy import copy
from typing import Any

from typer.core import TyperCommand

# Options that no command takes together, and why.
_EXCLUSIVE = {
    ("--resume", "--overwrite"): "--resume keeps the earlier fit and --overwrite replaces it",
    ("--keep", "--keep-all"): "--keep copies some columns and --keep-all copies every one",
    ("--censored", "--event"): "--censored marks the bounds and --event marks the other rows",
    ("--groups", "--time"): "--groups holds out whole groups and --time holds out later rows",
}


class StrictCommand(TyperCommand):
    """A command that refuses contradictory options, where the parser would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self._every_value(ctx, args)
        rest = super().parse_args(ctx, args)  # first, so that --help works on any command line
        typed = [option for option in self.params if option.name in given]
        for option in typed:
            if option.param_type_name == "option" and not option.multiple:
                _check_one_value(option, given[str(option.name)])
        names = {name for option in typed for name in option.opts}
        for pair, reason in _EXCLUSIVE.items():
            if names.issuperset(pair):
                raise ValueError(f"{reason}. Choose one.")
        return rest

    def _every_value(self, ctx: Any, args: list[str]) -> dict[str, Any]:
        """Return each option's values as typed, by parsing as if all were repeatable."""
        repeatable = copy(self)
        repeatable.params = [copy(param) for param in self.params]
        for param in repeatable.params:
            param.multiple = True
        return repeatable.make_parser(ctx).parse_args(list(args))[0]  # it empties its list


def _check_one_value(option: Any, values: list[Any]) -> None:
    distinct = list(dict.fromkeys(values))
    if len(distinct) == 1:
        return
    name = option.opts[0]
    if option.is_flag:
        raise ValueError(f"{name} and {option.secondary_opts[0]} are opposites. Choose one.")
    raise ValueError(
        f"{name} takes one value, but was given {' and '.join(map(repr, distinct))}. Choose one."
    )
