"""Plain text, laid out as Markdown, LaTeX or CSV. Nothing in it is ever read as markup."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "#$%&_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # Or `\\` takes them as its own.
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "−": "$-$",
    }
)


@dataclass(frozen=True)
class Grid:
    caption: str
    header: Sequence[str]
    groups: dict[str, list[list[str]]]  # Rows, by their heading, which may be empty.


def as_markdown(title: str, grids: Sequence[Grid], notes: Sequence[str]) -> str:
    lines = [f"# {_markdown(title)}"]
    for grid in grids:
        rows = [list(map(_markdown, grid.header))]
        for heading, members in grid.groups.items():
            rows += [[f"**{_markdown(heading)}**", *[""] * len(grid.header[1:])]] * bool(heading)
            rows += [list(map(_markdown, member)) for member in members]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines += ["", _markdown(grid.caption), ""]
        lines += [f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in rows]
    return "\n".join([*lines, "", *(f"- {_markdown(note)}" for note in notes)]) + "\n"


def as_latex(title: str, grids: Sequence[Grid], notes: Sequence[str]) -> str:
    lines = [r"% Needs \usepackage{booktabs,adjustbox}."]
    for grid in grids:
        columns = len(grid.header)
        lines += [
            r"\begin{table*}",
            r"\centering",
            r"\begin{adjustbox}{max width=\textwidth}",
            rf"\begin{{tabular}}{{{'l' * columns}}}",
            r"\toprule",
            _latex_row(grid.header),
        ]
        for heading, members in grid.groups.items():
            lines.append(r"\midrule")
            if heading:
                lines.append(rf"\multicolumn{{{columns}}}{{l}}{{\emph{{{_latex(heading)}}}}} \\")
            lines += map(_latex_row, members)
        caption = _latex(" ".join([f"{title}.", grid.caption, *notes]))
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{adjustbox}", rf"\caption{{{caption}}}"]
        lines += [r"\end{table*}", ""]
    return "\n".join(lines)


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_spreadsheet_cell, row) for row in rows)
    return text.getvalue()


def _markdown(text: str) -> str:
    """Brackets and an underscore within a word mean nothing by themselves, and read better bare."""
    marks = r"[\\`*<>|&~$#]|(?<=\])[(:]|(?<![^\W_])_|_(?![^\W_])|^[-+](?= )|(?<=^\d)[.)](?= )"
    return re.sub(marks, r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", " ".join(text.split()).translate(_LATEX))  # "--" is a dash.


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(map(_latex, cells)) + r" \\"


def _spreadsheet_cell(value: object) -> object:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
