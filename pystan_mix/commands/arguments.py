"""Refuse a command line of which some part would be ignored, before any work starts.

The help imports this, so it must import nothing heavy.
"""

from copy import copy
from typing import Any

from typer.core import TyperCommand

# No command takes both options of one of these pairs, for the reason beside it.
_EXCLUSIVE = {
    ("--resume", "--overwrite"): "--resume keeps the earlier fit and --overwrite replaces it",
    ("--keep", "--keep-all"): "--keep copies some columns and --keep-all copies every one",
    ("--ratio", "--odds"): "--ratio divides two averages and --odds divides their odds",
    ("--censored", "--event"): "--censored marks the bounds and --event marks the other rows",
}


class StrictCommand(TyperCommand):
    """A command that refuses contradictory options, where the parser would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse as usual, and return the words that are left over."""
        values = self._every_value(ctx, args)
        # The usual parsing comes before the checks, so that --help works on any command line.
        left_over = super().parse_args(ctx, args)
        given = [param for param in self.params if param.name in values]
        for param in given:
            if param.param_type_name == "option" and not param.multiple:
                _check_one_value(param, values[str(param.name)])
        given_names = {name for param in given for name in param.opts}
        for pair, reason in _EXCLUSIVE.items():
            if given_names.issuperset(pair):
                raise ValueError(f"{reason}. Choose one.")
        return left_over

    def _every_value(self, ctx: Any, args: list[str]) -> dict[str, Any]:
        """Return each option's values as typed, by parsing as if all were repeatable."""
        repeatable = copy(self)
        repeatable.params = [copy(param) for param in self.params]
        for param in repeatable.params:
            param.multiple = True
        # The parser empties the list that it is given, so it gets a copy.
        values, _, _ = repeatable.make_parser(ctx).parse_args(list(args))
        return values


def _check_one_value(option: Any, values: list[Any]) -> None:
    """Refuse an option that was given different values. Repeating the same one does no harm."""
    distinct = list(dict.fromkeys(values))
    if len(distinct) == 1:
        return
    name = option.opts[0]
    if option.is_flag:
        raise ValueError(f"{name} and {option.secondary_opts[0]} are opposites. Choose one.")
    listed = " and ".join(repr(value) for value in distinct)
    raise ValueError(f"{name} takes one value, but was given {listed}. Choose one.")
