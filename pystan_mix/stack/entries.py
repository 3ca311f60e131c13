"""A list of members, each alone or in a (name, member) pair."""

from typing import Any


def by_parameter_name(estimators: Any) -> dict[str, Any]:
    """Return the members under the names that `set_params` knows: theirs, or member0 and so on."""
    pairs = map(as_pair, estimators) if isinstance(estimators, list | tuple) else ()
    return {name or f"member{index}": member for index, (name, member) in enumerate(pairs)}


def replaced(estimators: Any, name: str, member: Any) -> list[Any]:
    """Return the argument with another member under a name from `by_parameter_name`."""
    entries = list(estimators)
    index = list(by_parameter_name(entries)).index(name)
    entries[index] = (name, member) if as_pair(entries[index])[0] else member
    return entries


def as_pair(entry: Any) -> tuple[str | None, Any]:
    named = isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[0], str)
    return (entry[0], entry[1]) if named else (None, entry)


def check_names(pairs: list[tuple[str | None, Any]]) -> None:
    """Refuse a name that two members share."""
    names = [name for name, _ in pairs if name]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(
            f"estimators names {min(repeated)!r} twice. Give each member its own name."
        )
