"""A list of members, each alone or in a (name, member) pair."""

from typing import Any, NamedTuple


class Pair(NamedTuple):
    """A member, and the name that the user gave it, if any."""

    name: str | None
    member: Any


def as_pair(entry: Any) -> Pair:
    """Return an entry of the list as a pair, whether or not it was given as one."""
    if isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[0], str):
        return Pair(*entry)
    return Pair(None, entry)


def by_parameter_name(estimators: Any) -> dict[str, Any]:
    """Return the members under the names that `set_params` knows: theirs, or member0 and so on.

    There are none unless `estimators` is a list.
    """
    if not isinstance(estimators, list | tuple):
        return {}
    members = {}
    for index, entry in enumerate(estimators):
        name, member = as_pair(entry)
        members[name or f"member{index}"] = member
    return members


def replaced(estimators: Any, name: str, member: Any) -> list[Any]:
    """Return the argument with another member under a name from `by_parameter_name`."""
    entries = list(estimators)
    index = list(by_parameter_name(entries)).index(name)
    was_named = as_pair(entries[index]).name
    entries[index] = (name, member) if was_named else member
    return entries


def check_names(pairs: list[Pair]) -> None:
    """Refuse a name that two members share."""
    names = [pair.name for pair in pairs if pair.name]
    repeated = {name for name in names if names.count(name) > 1}
    if repeated:
        raise ValueError(
            f"estimators names {min(repeated)!r} twice. Give each member its own name."
        )
