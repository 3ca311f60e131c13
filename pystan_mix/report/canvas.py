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

BLUE, ORANGE, GREEN, RED, GREY = "#2563a8", "#d9822b", "#2e8b57", "#b3261e", "#7b8794"
WIDTH = 4.2  # inches; small, so that the text can be read on a phone

_COLOURS = [BLUE, ORANGE, GREEN, "#8a5fb0", RED, GREY]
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
    "svg.fonttype": "none",  # the browser draws the text, so any script's letters appear
    "svg.hashsalt": "pystan-mix",  # the same fit gives the same file
    "text.parse_math": False,  # a user's $ is not TeX
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the report's style, whatever the user's own settings are."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def embed(figure: Figure, caption: str) -> Picture:
    """Return the figure as an SVG image, in which no script can run."""
    file = io.BytesIO()
    figure.savefig(file, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    return Picture(
        caption, "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
    )


def picture(draw: Callable[[Axes], object], caption: str, height: float = 3.1) -> Picture:
    """Return what `draw` puts on one pair of axes."""
    with styled():
        figure = Figure((WIDTH, height), layout="constrained")
        draw(axes := figure.subplots())
        tidy(axes)
        return embed(figure, caption)


def label(text: object, longest: int = 32) -> str:
    """Return a user's text as one short line, without the characters that XML forbids."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return line if len(line) <= longest else f"{line[: longest - 1]}…"


def wrapped(text: object, width: int) -> str:
    """Return it on two lines at most. A cut spares the end, where like names tend to differ."""
    line = label(text, 1000).strip()
    if len(lines := textwrap.wrap(line, width)) > 2:
        lines = [lines[0], "…" + textwrap.wrap(line[::-1], width - 1)[0][::-1]]
    return "\n".join(lines)


def wrapped_apart(texts: Iterable[object], width: int) -> list[str]:
    """Wrap names that stand together. Of cut ones that begin alike, show the words that differ."""
    names = [label(text, 1000).strip() for text in texts]
    lines, found = [textwrap.wrap(name, width) or [""] for name in names], []
    for name, own in zip(names, lines, strict=True):
        alike = [" ".join(each[1:]).split() for each in lines if each[0] == own[0]]
        rest = " ".join(own[1:]).split()
        differing = " ".join(word for word in rest if not all(word in each for each in alike))
        cut = len(own) > 2 and differing
        found.append(f"{own[0]}\n…{label(differing, width)}" if cut else wrapped(name, width))
    return found


def legend_above(axes: Axes, title: str = "") -> None:
    """Name the curves where no data can lie beneath, unless colours have had to repeat."""
    handles, names = axes.get_legend_handles_labels()
    if len(names) <= len(_COLOURS):
        axes.figure.legend(
            handles,
            wrapped_apart(names, 14),
            title=wrapped(title, 44) or None,
            loc="outside upper center",
            ncols=2 if len(names) == 4 else 3,
            columnspacing=0.8,
            handlelength=1,
        )
