"""A grid of cells as plain text, Markdown or LaTeX.

The first row is the heading. The first `left` columns hold names, and the others numbers.
"""

import re
import textwrap
from typing import NamedTuple

LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"\dag{}",
} | {special: "\\" + special for special in "&%$#_{}"}


class Cell(NamedTuple):
    text: str
    bold: bool = False


Grid = list[list[Cell]]


def as_text(grid: Grid, left: int, caption: str) -> str:
    widths = [max(len(cell.text) for cell in column) for column in zip(*grid, strict=True)]
    lines = [
        "  ".join(
            (str.ljust if index < left else str.rjust)(cell.text, widths[index])
            for index, cell in enumerate(row)
        ).rstrip()
        for row in grid
    ]
    return "\n".join([*lines, *textwrap.wrap(caption, 100)]).strip("\n")


def as_markdown(grid: Grid, left: int, caption: str) -> str:
    def marked(cell: Cell) -> str:
        text = re.sub(r"([\\`*_|<>\[\]&$~])", r"\\\1", " ".join(cell.text.split()))
        return f"**{text}**" if cell.bold else text

    heading, *body = ([marked(cell) for cell in row] for row in grid)
    rule = ["---"] * left + ["---:"] * (len(heading) - left)
    return "\n".join([*(f"| {' | '.join(row)} |" for row in (heading, rule, *body)), "", caption])


def as_latex(grid: Grid, left: int, caption: str) -> str:
    """A table for the booktabs package."""

    def escaped(text: str) -> str:
        text = " ".join(text.split()).translate(str.maketrans(LATEX))
        return re.sub(r"^-(?=\d)", "$-$", text)

    def marked(cell: Cell) -> str:
        return rf"\textbf{{{escaped(cell.text)}}}" if cell.bold else escaped(cell.text)

    heading, *body = (" & ".join(map(marked, row)) + r" \\" for row in grid)
    columns = "l" * left + "r" * (len(grid[0]) - left)
    return "\n".join(
        [
            r"\begin{table} % needs \usepackage{booktabs}",
            r"\centering\footnotesize",
            rf"\caption{{{escaped(caption)}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", heading, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    )


STYLES = {"text": as_text, "markdown": as_markdown, "latex": as_latex}
