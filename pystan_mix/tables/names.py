"""Column names: making them unique, and finding the one that a user means."""

import difflib
import unicodedata
from collections.abc import Container, Hashable, Iterable

# A message quotes at most this many characters of a user's text, so that it stays readable.
_LONGEST_QUOTE = 60


def tidy(text: str) -> str:
    """Return the text with accents composed and each run of white space as one space."""
    return " ".join(unicodedata.normalize("NFC", text.replace("\0", "")).split())


def fold(text: str) -> str:
    """Return a key that ignores letter case, character width and surplus white space."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def name_key(name: str) -> str:
    """Return a key under which `Body Mass`, `bodymass` and `BODY_MASS` are the same."""
    return fold(name).replace(" ", "").replace("_", "")


def unique_names(labels: Iterable[Hashable]) -> list[str]:
    """Return the labels as text, with repeats numbered: `a`, `a (2)`."""
    texts = [str(label) for label in labels]
    # A numbered name must differ from every label too, even from one that comes later.
    taken = set(texts)
    last_number: dict[str, int] = {}
    names = []
    for text in texts:
        name = text
        if text in last_number:
            while name in taken:
                last_number[text] += 1
                name = f"{text} ({last_number[text]})"
        else:
            last_number[text] = 1
        taken.add(name)
        names.append(name)
    return names


def split_names(lists: Iterable[str], columns: Container[str] = ()) -> list[str]:
    """Split each A,B list, unless it is, commas and all, the name of one of `columns`."""
    names = []
    for text in lists:
        if text in columns:
            names.append(text)
        else:
            names += text.split(",")
    return [name for name in names if name.strip()]


def find_column(columns: Iterable[Hashable], name: str) -> str:
    """Return the column called `name`, forgiving letter case and spaces."""
    return find_name([str(column) for column in columns], str(name), "column")


def find_name(names: list[str], name: str, noun: str) -> str:
    """Return the one of `names` that `name` means, or raise and suggest the nearest."""
    if name in names:
        return name
    # The stricter comparison comes first, as it may tell apart names that the looser one does not.
    for key in (tidy, name_key):
        matches = [candidate for candidate in names if key(candidate) == key(name)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise ValueError(f"{name!r} could be the {noun}s {listed(matches)}. Spell it exactly.")
    by_key = {name_key(candidate): candidate for candidate in names}
    nearest = difflib.get_close_matches(name_key(name), by_key, n=1, cutoff=0.5)
    hint = f" Did you mean {by_key[nearest[0]]!r}?" if nearest else ""
    choices = f" The {noun}s are {listed(names, 20)}." if names else ""
    raise ValueError(f"There is no {noun} {name!r}.{hint}{choices}")


def listed(items: Iterable[str], most: int = 5) -> str:
    """Quote the first few items for a message."""
    items = list(items)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(quoted(item) for item in items[:most]) + rest


def quoted(text: str) -> str:
    """Quote a user's text for a message, cut short if it is long."""
    if len(text) > _LONGEST_QUOTE:
        text = text[: _LONGEST_QUOTE - len("...")] + "..."
    return repr(text)
