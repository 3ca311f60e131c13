"""One look for all figures, and their way into the page."""

import base64
import io
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pystan_mix.report.page import Picture
from pystan_mix.report.ticks import tidy

BLUE = "#2563a8"
ORANGE = "#d9822b"
GREEN = "#2e8b57"
RED = "#b3261e"
GREY = "#7b8794"
_PURPLE = "#8a5fb0"
# Figures are this many inches wide. That is small, so that their text can be read on a phone.
WIDTH = 4.2
# A figure is this many inches high, unless it has a list of names to make room for.
HEIGHT = 3.1
# A name is cut to this many characters before it is wrapped, which bounds the work.
_LONGEST_WRAPPED = 1000
_MOST_LINES = 6  # of a name down the side

# The curves of one figure take these colours in turn.
_COLOURS = [BLUE, ORANGE, GREEN, _PURPLE, RED, GREY]
_STYLE: Any = {
    "axes.edgecolor": GREY,
    "axes.prop_cycle": cycler(color=_COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 10,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser draws the text, so any script's letters appear.
    "svg.hashsalt": "pystan-mix",  # A fixed salt makes the same fit give the same file.
    "text.parse_math": False,  # A user's $ is not TeX.
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the report's style, whatever the user's own settings are."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # A letter that matplotlib's font lacks does no harm, since the browser draws it.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def embed(figure: Figure, caption: str) -> Picture:
    """Return the figure as an SVG image, in which no script can run."""
    file = io.BytesIO()
    figure.savefig(file, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    encoded = base64.b64encode(file.getvalue()).decode()
    return Picture(caption, address=f"data:image/svg+xml;base64,{encoded}")


def picture(draw: Callable[[Axes], object], caption: str, height: float = HEIGHT) -> Picture:
    """Return what `draw` puts on one pair of axes."""
    with styled():
        figure = Figure((WIDTH, height), layout="constrained")
        axes = figure.subplots()
        draw(axes)
        tidy(axes)
        figure.set_layout_engine(None)  # or saving would draw it once more, to lay it out again
        return embed(figure, caption)


def label(text: object, longest: int = 32) -> str:
    """Return a user's text as one short line, without the characters that XML forbids."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    if len(line) <= longest:
        return line
    return f"{line[: longest - 1]}…"


def wrapped(text: object, width: int) -> str:
    """Return a user's text on two lines at most.

    A cut spares the end, where like names tend to differ.
    """
    name = label(text, _LONGEST_WRAPPED).strip()
    lines = textwrap.wrap(name, width)
    if len(lines) <= 2:
        return "\n".join(lines)
    return f"{lines[0]}\n…{_last_words(name, width - 1)}"


def _last_words(text: str, width: int) -> str:
    """Return as much of the text's end as fits on a line, by wrapping the text backwards."""
    backward_lines = textwrap.wrap(text[::-1], width)
    return backward_lines[0][::-1]


def wrapped_apart(texts: Iterable[object], width: int) -> list[str]:
    """Wrap names that stand together. Of cut ones that begin alike, show the words that differ."""
    names = [label(text, _LONGEST_WRAPPED).strip() for text in texts]
    lines_of_names = [textwrap.wrap(name, width) or [""] for name in names]
    shown = []
    for name, lines in zip(names, lines_of_names, strict=True):
        differing = _differing_words(lines, lines_of_names)
        if len(lines) > 2 and differing:
            shown.append(f"{lines[0]}\n…{label(differing, width)}")
        else:
            shown.append(wrapped(name, width))
    return shown


def down_the_side(texts: Iterable[object], width: int) -> list[str]:
    """Wrap names whole, since a picture can grow downwards. Only a paragraph has to be cut."""
    names = [label(text, _LONGEST_WRAPPED).strip() for text in texts]
    whole = [textwrap.fill(name, width) for name in names]
    fits = all(name.count("\n") < _MOST_LINES for name in whole)
    return whole if fits else wrapped_apart(names, width)


def _differing_words(lines: list[str], lines_of_names: list[list[str]]) -> str:
    """Return a name's later words that are not in every name with the same first line."""
    words = _later_words(lines)
    shared = set(words)
    for other_lines in lines_of_names:
        if other_lines[0] == lines[0]:
            shared &= set(_later_words(other_lines))
    return " ".join(word for word in words if word not in shared)


def _later_words(lines: list[str]) -> list[str]:
    """Return the words after the first line."""
    return " ".join(lines[1:]).split()


def legend_above(axes: Axes, title: str = "") -> None:
    """Name the curves where no data can lie beneath, unless colours have had to repeat."""
    handles, names = axes.get_legend_handles_labels()
    if len(names) > len(_COLOURS):
        return
    axes.figure.legend(
        handles,
        wrapped_apart(names, width=14),
        title=wrapped(title, width=44) or None,
        loc="outside upper center",
        ncols=2 if len(names) == 4 else 3,  # Three columns would leave the fourth name alone.
        columnspacing=0.8,
        handlelength=1,
    )
