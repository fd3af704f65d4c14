"""The result of a comparison: its runs, their averages, and the tables that show them."""

import io
import math
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bmdp_gym.experiments.comparison.figure import dot_plot
from bmdp_gym.experiments.comparison.instances import MEASURES
from bmdp_gym.experiments.comparison.trial import FAILED, NOT_RUN, TIMED_OUT
from bmdp_gym.experiments.definition import Row
from bmdp_gym.experiments.results import mean_and_error, write_csv
from bmdp_gym.experiments.typesetting import STYLES, Cell
from bmdp_gym.support import checks
from decoders.support.files import PathLike, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TOLD = "†"
HEADINGS = {
    "accuracy": "Accuracy",
    "adjusted_mutual_information": "AMI",
    "likelihood": "Likelihood",
    "states": "States (true)",
    "return": "Return (best)",
    "planning_success": "Success",
    "seconds": "Seconds",
    "truthful": "Truthful",
}
REFERENCES = {"states": "true_states", "return": "best_return"}
DECIMALS = {"states": 0, "likelihood": 3}
HIGHER_IS_BETTER = (
    "accuracy",
    "adjusted_mutual_information",
    "likelihood",
    "return",
    "planning_success",
)


@dataclass(frozen=True, repr=False)
class Comparison:
    """A row for each problem, method and seed. A score that does not apply is None."""

    rows: list[Row]

    def summary(self) -> list[Row]:
        """For each problem and method, the mean, standard error and median of each score.

        A run that failed or timed out counts as the worst result. So does one that a method
        declined, unless it declined every seed.
        """
        return [dict(line) for line in self._lines.values()]

    @cached_property
    def _lines(self) -> dict[tuple[str, str], Row]:
        groups = defaultdict(list)
        for row in self.rows:
            groups[row["problem"], row["method"]].append(row)
        return {key: _summarised(rows) for key, rows in groups.items()}

    def table(self, measure: str = "score", *, style: str = "text", median: bool = False) -> str:
        """One measure, with a row for each problem. "score" is the problem's own.

        `style` is "text", "markdown" or "latex".
        """
        checks.one_of("measure", measure, ["score", *HEADINGS])
        by_problem = defaultdict(list)
        for (problem, _), line in self._lines.items():
            by_problem[problem].append(line)
        grid = [
            [Cell("Problem"), *(Cell(_label(line)) for line in next(iter(by_problem.values())))]
        ]
        for problem, lines in by_problem.items():
            name = lines[0]["score"] if measure == "score" else measure
            unit = f" ({name})" if measure == "score" and name != "accuracy" else ""
            texts = [_with_status(line, _shown(line, name, median)) for line in lines]
            values = {
                index: round(_centre(line, name, median), DECIMALS.get(name, 2))
                for index, (line, text) in enumerate(zip(lines, texts, strict=True))
                if name in HIGHER_IS_BETTER
                and _centre(line, name, median) is not None
                and text not in (FAILED, TIMED_OUT)
            }
            best = [index for index, value in values.items() if value == max(values.values())]
            cells = [Cell(text, index in best) for index, text in enumerate(texts)]
            grid.append([Cell(problem + unit), *cells])
        scores = " or ".join(dict.fromkeys(line["score"] for line in self._lines.values()))
        what = scores if measure == "score" else measure.replace("_", " ")
        return self._typeset(grid, 1, what, style, median)

    def details(self, *, style: str = "text", median: bool = False) -> str:
        """Every measure, with a row for each method that ran on each problem."""
        names = [n for n in HEADINGS if any(line[n] is not None for line in self._lines.values())]
        grid = [[Cell(text) for text in ("Problem", "Method", *map(HEADINGS.__getitem__, names))]]
        for (problem, _), line in self._lines.items():
            if line["not_run"] < line["runs"]:
                shown = [_shown(line, name, median) for name in names]
                grid.append(
                    [Cell(text) for text in (problem, _label(line) + _faults(line), *shown)]
                )
        return self._typeset(grid, 2, "scores", style, median)

    def remarks(self) -> list[str]:
        """Why runs gave no answer, with a line for each method and reason."""
        problems: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
        for row in self.rows:
            if row["reason"]:
                reason = row["reason"].partition(": ")[2] if row["status"] == NOT_RUN else ""
                problems[row["method"], row["status"], reason or row["reason"]][row["problem"]] = (
                    None
                )
        return [
            f"{method}: {status} on {', '.join(names)}: {reason}"
            for (method, status, reason), names in problems.items()
        ]

    def figure(self) -> "Figure":
        """Each problem's own score, with a dot and a standard error for each method."""
        figure = dot_plot([line | {"method": _label(line)} for line in self._lines.values()])
        if figure.legends and any(row["told"] for row in self.rows):
            figure.legends[0].set_title(f"{TOLD} told {self._told()}")
        return figure

    def save(self, folder: PathLike, *, median: bool = False) -> None:
        """Write results.csv, summary.csv, table.md, table.tex and figure.png."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        write_csv(self.rows, folder / "results.csv")
        write_csv(self.summary(), folder / "summary.csv")
        for name, style in (("table.md", "markdown"), ("table.tex", "latex")):
            tables = (
                self.table(style=style, median=median),
                self.details(style=style, median=median),
            )
            with replacing(folder / name) as temporary:
                temporary.write_text("\n\n".join(tables) + "\n", encoding="utf-8")
        self.figure().savefig(picture := io.BytesIO(), dpi=150)  # slow, so not in a scratch folder
        with replacing(folder / "figure.png") as temporary:
            temporary.write_bytes(picture.getvalue())

    def _typeset(
        self, grid: list[list[Cell]], left: int, what: str, style: str, median: bool
    ) -> str:
        seeds = len({row["seed"] for row in self.rows})
        average = f"Median {what} of" if median else f"Mean {what} ± standard error, over"
        caption = f"{average} {seeds} seeds" if seeds > 1 else f"The {what} of one seed"
        caption += ", on fresh episodes."
        if any(row["score"] == "likelihood" for row in self.rows):
            caption += " Likelihood is in nats a step over one state."
        if any(row["told"] for row in self.rows):
            caption += f" {TOLD} Told {self._told()}."
        if any(row["status"] in (FAILED, TIMED_OUT) for row in self.rows):
            caption += " Runs that failed or timed out count as the worst."
        return STYLES[checks.one_of("style", style, STYLES)](grid, left, caption)

    def _told(self) -> str:
        is_guess = any(row["told"] and row.get("told_by_auto") for row in self.rows)
        return "the number of states" + ", or that of auto where it is unknown" * is_guess

    def __str__(self) -> str:
        return self.table()

    def __repr__(self) -> str:
        return f"Comparison({len(self.rows):,} runs)"


def _summarised(rows: list[Row]) -> Row:
    statuses = Counter(row["status"] for row in rows)
    line = {key: rows[0][key] for key in ("problem", "score", "method", "told")}
    line["runs"] = len(rows)
    line |= {status.replace(" ", "_"): statuses[status] for status in (FAILED, TIMED_OUT, NOT_RUN)}
    for name in MEASURES:
        values = [row[name] for row in rows if row.get(name) is not None]
        figures: Any = (None, None, None)
        if values and statuses[NOT_RUN] < len(rows):
            figures = *mean_and_error(values), statistics.median(values)
        line |= zip((name, f"{name}_standard_error", f"{name}_median"), figures, strict=True)
    return line


def _label(line: Row) -> str:
    return line["method"] + TOLD * line["told"]


def _centre(line: Row, name: str, median: bool) -> Any:
    return line[f"{name}_median" if median else name]


def _shown(line: Row, name: str, median: bool) -> str:
    if (value := _centre(line, name, median)) is None:
        return ""
    if name == "truthful":
        answered = line["runs"] - line["failed"] - line["timed_out"] - line["not_run"]
        return f"{round(line[name] * answered)} of {answered}"
    decimals = max(0, DECIMALS.get(name, 2) - int(math.log10(max(abs(value), 1))))
    text = f"{value:z.{decimals}f}"
    spread = line[f"{name}_standard_error"]
    if spread is not None and not median:
        text += f" ± {spread:.{decimals}f}"
    if name in REFERENCES and (reference := _centre(line, REFERENCES[name], median)) is not None:
        text += f" ({reference:.{decimals}f})"
    return text


def _faults(line: Row) -> str:
    counts = {status: line[status.replace(" ", "_")] for status in (FAILED, TIMED_OUT, NOT_RUN)}
    listed = ", ".join(f"{count} {status}" for status, count in counts.items() if count)
    return listed and f" ({listed})"


def _with_status(line: Row, text: str) -> str:
    for status in (FAILED, TIMED_OUT, NOT_RUN):
        if line[status.replace(" ", "_")] == line["runs"]:
            return status
    return text + _faults(line)
