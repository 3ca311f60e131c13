"""Which spellings are one label: `Paris` and `paris.` are, but the codes `AA` and `Aa` are not."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from .names import fold, tidy

# A genotype is made of pairs of a letter, as in AaBb or A/a, and its letter case has a meaning.
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1 ?)+")
# These are as short as codes, but they are words, whose letter case means nothing.
_SHORT_WORDS = ("no", "ja", "ok", "sí")


def spelling_key(label: str) -> str:
    """Return a key that ignores letter case and a full stop, unless the label is a genotype."""
    key = fold(label).removesuffix(".")
    return tidy(label) if _GENOTYPE.fullmatch(key) else key


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Return the commonest spelling of each label. A code of one or two letters keeps its own."""
    groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
    # The labels are sorted so that a tie does not depend on the order of the rows.
    for label in sorted(counts):
        key = spelling_key(label)
        is_word = len(key) > 2 or key in _SHORT_WORDS
        group = groups[key] if is_word else groups[label]
        group[label] = counts[label]
    usual = {}
    for group in groups.values():
        commonest, _ = group.most_common(1)[0]
        for label in group:
            usual[label] = commonest
    return usual
