"""A grid of cells as plain text, Markdown or LaTeX.

The first row is the heading. The first `left` columns hold names, and the others numbers.
"""

import re
import textwrap
import unicodedata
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
    '"': r"\texttt{\char34}",
    "†": r"\dag{}",
    "–": "--",
    "—": "---",
    "…": r"\dots{}",
    "°": r"$^\circ$",
}
LATEX |= {special: "\\" + special for special in "&%$#_{}"}
LATEX |= dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο‘’“”", [*"ABEZHIKMNOPTXo`'", "``", "''"], strict=True))
LETTERS = zip("ßæÆœŒøØłŁı", "ss ae AE oe OE o O l L i".split(), strict=True)  # noqa: SIM905
LATEX |= {letter: rf"\{name}{{}}" for letter, name in LETTERS}
SYMBOLS = """
    αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ϑvartheta ιiota κkappa λlambda
    μmu νnu ξxi πpi ϖvarpi ρrho ϱvarrho σsigma ςvarsigma τtau υupsilon φvarphi ϕphi χchi ψpsi ωomega
    ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega ℓell ±pm ×times ÷div ·cdot
    ≤le ≥ge ≠ne ≈approx ∞infty →to ←leftarrow √surd ∇nabla ∂partial ∈in ′prime
"""
LATEX |= {word[0]: rf"$\{word[1:]}$" for word in SYMBOLS.split()} | {"−": "$-$"}
ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
# Any other character is shown if the engine and the font have it, and else by its number.
BY_NUMBER = (
    r'\providecommand{\unichr}[1]{\ifnum\ifdefined\Umathchar\iffontchar\font"#1 1\else0\fi\else0\fi'
    r'=1 \symbol{"#1}\else{[}U+#1]\fi}'
)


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
    """A table for the booktabs package, in ASCII, so that any engine can set it."""

    def escaped(text: str) -> str:
        text = "".join(map(_in_latex, unicodedata.normalize("NFC", " ".join(text.split()))))
        return re.sub(r"^-(?=\d)", "$-$", text)

    def marked(cell: Cell) -> str:
        return rf"\textbf{{{escaped(cell.text)}}}" if cell.bold else escaped(cell.text)

    heading, *body = (" & ".join(map(marked, row)) + r" \\" for row in grid)
    columns = "l" * left + "r" * (len(grid[0]) - left)
    return "\n".join(
        [
            r"\begin{table} % needs \usepackage{booktabs}",
            r"\centering\footnotesize",
            *[BY_NUMBER] * any(r"\unichr{" in line for line in (heading, *body, escaped(caption))),
            rf"\caption{{{escaped(caption)}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", heading, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    )


def _in_latex(character: str) -> str:
    if character in LATEX or (character.isascii() and character.isprintable()):
        return LATEX.get(character, character)
    match unicodedata.decomposition(character).split():
        case [base, mark] if base[0] != "<" and (accent := ACCENTS.get(chr(int(mark, 16)))):
            return rf"\{accent}{{{_in_latex(chr(int(base, 16)))}}}"
        case ["<super>" | "<sub>" as place, base]:
            return rf"\text{place[1:-1]}script{{{_in_latex(chr(int(base, 16)))}}}"
    if (plain := unicodedata.normalize("NFKC", character)) != character:  # such as µ and ﬁ
        return "".join(map(_in_latex, plain))
    return rf"\unichr{{{ord(character):04X}}}"


STYLES = {"text": as_text, "markdown": as_markdown, "latex": as_latex}
