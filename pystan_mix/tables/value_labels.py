"""The names that Stata, SPSS and SAS files give to codes. A label never replaces its code."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .names import fold, tidy

# A survey gives such a label to a code that stands for no answer.
_NON_ANSWER = re.compile(
    r"(refused?|refusal|declined|prefer not)( to \w+)?|missing( value| data)?|unknown"
    r"|inapplicable|dk|n ?a|(don ?t|do not) know|no (answer|response|data)"
    r"|not (applicable|answered|asked|ascertained|available|known|recorded|reported|stated)"
)
# Questionnaires mark a gap with a negative code, or with one such as 99, 98, 88 or 77.
_CODE_FOR_A_GAP = re.compile(r"-\d+|9+[0-8]?|8+|77+")


@dataclass(frozen=True)
class ValueLabels:
    """One column's distinct name for each code, in the order of the codes. Both are text."""

    names: dict[str, str]
    ordinal: bool = False  # The file may say that this order is one of rank.

    @classmethod
    def of(cls, labels: Mapping[Any, str], codes: Iterable[Any], *, ordinal: bool) -> Self:
        """Name each of `codes` by its label, or else by itself. A shared label gains the code."""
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
    telling = {}
    for code, label in labels.items():
        has_type_of_column = isinstance(code, str) == of_text
        if has_type_of_column and tidy(label) not in ("", code_text(code)):
            telling[code] = tidy(label)
    return telling


def names_categories(labels: Mapping[Any, str], codes: Sequence[Any]) -> bool:
    """Tell a category from a number that has labels for its ends, such as "None" and "9 or more".

    `codes` are the column's distinct values, sorted.
    """
    answers = [code for code in codes if not is_non_answer(labels.get(code, ""))]
    has_label = [code in labels for code in answers]
    inner_has_label = has_label[1:-1]
    return all(has_label) or 2 * sum(inner_has_label) > len(inner_has_label)


def is_non_answer(label: str) -> bool:
    """Tell whether a label says that there is no value, as "-9. Refused / don't know" does."""
    phrases = [label, *re.split(r"[/,;(]| or ", fold(label))]
    return any(_NON_ANSWER.fullmatch(_words_alone(phrase)) for phrase in phrases)


def _words_alone(text: str) -> str:
    """Return the text in lower case, without its digits and punctuation."""
    return " ".join(re.findall(r"[^\W\d_]+", fold(text)))


def off_the_scale(labels: Mapping[Any, str], codes: Sequence[Any]) -> list[Any]:
    """Return the labelled codes that look like marks of a gap, in whatever language.

    They are such as -1 among counts, or a 99 that lies far from the other `codes`.
    """
    unlabelled = np.array([code for code in codes if code not in labels], dtype=float)
    if len(unlabelled) < 2:
        return []
    lowest = unlabelled[0]
    highest = unlabelled[-1]
    widest_step = np.diff(unlabelled).max()

    def is_off(code: Any) -> bool:
        if code < 0 <= lowest:
            return True
        is_far = not lowest - widest_step <= code <= highest + widest_step
        states_a_number = any(map(str.isdigit, labels[code]))  # "99 or more" is a true value.
        return is_far and not states_a_number and bool(_CODE_FOR_A_GAP.fullmatch(code_text(code)))

    return [code for code in codes if code in labels and is_off(code)]
