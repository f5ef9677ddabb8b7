"""The look that all figures share, and how they are saved."""

import contextlib
import io
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from t2t_avsd.errors import UserError

WIDTH = 7.0  # Inches: both columns of a page.
BLUE, ORANGE = "#0b5fa5", "#d55e00"
# Without a date, the same figure is the same file.
_METADATA: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
_STYLE = {
    "text.parse_math": False,  # "$5 or $6" is a question, not a formula.
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "figure.titlesize": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "savefig.dpi": 200,
    "svg.hashsalt": "t2t-avsd",
}


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Also a decorator. It sets a user's matplotlibrc aside, which may send text through TeX."""
    with matplotlib.style.context(["default", _STYLE]):
        yield


def file_format(destination: Path) -> str:
    ending = destination.suffix.lower().removeprefix(".")
    if ending not in _METADATA:
        raise UserError(f"{destination} must end in .png, .svg or .pdf.")
    return ending


@styled()
def rendered(figure: Figure, ending: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=ending, metadata=_METADATA[ending])
    return file.getvalue()


def shortened(text: str, width: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def wrapped(text: str, width: int = 100) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder=" …")
