"""The names that Stata, SPSS and SAS files give to codes. A label never replaces its code."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .names import fold, tidy

_NON_ANSWER = re.compile(
    r"(refused?|refusal|declined|prefer not)( to \w+)?|missing( value| data)?|unknown"
    r"|inapplicable|dk|n ?a|(don ?t|do not) know|no (answer|response|data)"
    r"|not (applicable|answered|asked|ascertained|available|known|recorded|reported|stated)"
)
_CODE_FOR_A_GAP = re.compile(r"-\d+|9+[0-8]?|8+|77+")  # as questionnaires use them


@dataclass(frozen=True)
class ValueLabels:
    """One column's distinct name for each code, in the order of the codes. Both are text."""

    names: dict[str, str]
    ordinal: bool = False  # whether the file says that this order is one of rank

    @classmethod
    def of(cls, labels: Mapping[Any, str], codes: Iterable[Any], *, ordinal: bool) -> Self:
        """Name each of `codes` by its label, or else by itself."""
        names = {code_text(code): labels.get(code, code_text(code)) for code in sorted(codes)}
        uses = Counter(names.values())
        for code, name in names.items():
            if uses[name] > 1 and name != code:
                names[code] = f"{name} ({code})"
        return cls(names, ordinal)

    @property
    def codes(self) -> dict[str, str]:
        """The code for each name."""
        return {name: code for code, name in self.names.items()}


def code_text(code: Any) -> str:
    """Spell a code as its file's own program shows it: 2, and not 2.0."""
    if isinstance(code, str):
        return tidy(code)
    return str(int(code)) if code % 1 == 0 else str(code)


def telling_labels(labels: Mapping[Any, str], *, of_text: bool) -> dict[Any, str]:
    """Return the labels that say more than their codes do.

    Among numbers, those for tagged gaps such as Stata's `.a` are left out: the cells are missing.
    """
    return {
        code: tidy(label)
        for code, label in labels.items()
        if isinstance(code, str) == of_text and tidy(label) not in ("", code_text(code))
    }


def names_categories(labels: Mapping[Any, str], codes: Sequence[Any]) -> bool:
    """Tell a category from a number that has labels for its ends, such as "None" and "9 or more".

    `codes` are the column's distinct values, sorted.
    """
    answers = [code for code in codes if not is_non_answer(labels.get(code, ""))]
    labelled = [code in labels for code in answers]
    inner = labelled[1:-1]
    return all(labelled) or 2 * sum(inner) > len(inner)


def is_non_answer(label: str) -> bool:
    """Tell whether a label says that there is no value, as "-9. Refused / don't know" does."""
    phrases = [label, *re.split(r"[/,;(]| or ", fold(label))]
    words = (" ".join(re.findall(r"[^\W\d_]+", fold(phrase))) for phrase in phrases)
    return any(map(_NON_ANSWER.fullmatch, words))


def off_the_scale(labels: Mapping[Any, str], codes: Sequence[Any]) -> list[Any]:
    """Return the labelled codes that look like marks of a gap, in whatever language.

    They are such as -1 among counts, or a 99 that lies far from the other `codes`.
    """
    plain = np.array([code for code in codes if code not in labels], dtype=float)
    if len(plain) < 2:
        return []
    lowest, highest = plain[0], plain[-1]
    widest_step = np.diff(plain).max()

    def is_off(code: Any) -> bool:
        if code < 0 <= lowest:
            return True
        is_far = not lowest - widest_step <= code <= highest + widest_step
        states_a_number = any(map(str.isdigit, labels[code]))  # "99 or more"
        return is_far and not states_a_number and bool(_CODE_FOR_A_GAP.fullmatch(code_text(code)))

    return [code for code in codes if code in labels and is_off(code)]
