"""The runs of an experiment as tidy rows."""

import csv
import json
import math
import re
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bmdp_gym.experiments.definition import Outcome, Row, Run, as_json
from bmdp_gym.experiments.journal import COMPARE, Journal
from decoders.support.files import PathLike, replacing
from decoders.support.spreadsheets import inert


@dataclass(frozen=True, repr=False)
class Results:
    """One row a measurement: the sweep, the setting, the method, the repeat, what the trial
    returned, and `failure`, which is empty unless the trial raised.

    `notes` are further columns that vary from one repeat to the next.
    """

    rows: list[Row]
    measures: list[str]
    notes: tuple[str, ...] = ()

    @classmethod
    def load(cls, folder: PathLike) -> "Results":
        """All the finished runs in the folder of an experiment or a comparison."""
        return cls.of(Journal.read(Path(folder)))

    @classmethod
    def of(cls, journal: Journal) -> "Results":
        if journal.header["experiment"] == COMPARE and not journal.header["sweeps"]:
            notes = "seed", "status", "verdict", "claimed_error", "told_states", "told_by_auto"
            return cls(_rows_of_comparison(journal), journal.header["measures"], notes)
        repeats = defaultdict(list)
        for run, outcome in sorted(journal.outcomes.items()):
            repeats[run.setting, run.method].append((run.repeat, outcome))
        rows = [
            {"sweep": sweep, **setting, "method": method, "repeat": repeat, **row}
            | {"failure": outcome.failure}
            for sweep, settings in journal.header["sweeps"].items()
            for setting in settings
            for method in journal.header["methods"]
            for repeat, outcome in repeats[Run.of(setting, method, 0)[:2]]
            for row in outcome.rows
        ]
        return cls(rows, journal.header["measures"])

    def where(self, **wanted: Any) -> "Results":
        """The rows that have these values."""
        rows = [row for row in self.rows if all(row.get(k) == v for k, v in wanted.items())]
        return Results(rows, self.measures, self.notes)

    def column(self, name: str) -> np.ndarray:
        return np.array([row[name] for row in self.rows])

    def distinct(self, name: str) -> list[Any]:
        """The values of a column, in the order in which they first appear."""
        return list(dict.fromkeys(row[name] for row in self.rows))

    def summary(self) -> list[Row]:
        """The mean and standard error of each measure over the repeats, failed ones included."""
        groups = defaultdict(list)
        varying = {"repeat", "failure", *self.measures, *self.notes}
        for row in self.rows:
            groups[as_json({k: v for k, v in row.items() if k not in varying})].append(row)
        summary = []
        for rows in groups.values():
            line = {key: value for key, value in rows[0].items() if key not in varying}
            line |= {"runs": len(rows), "failed": sum(bool(row["failure"]) for row in rows)}
            for name in self.measures:
                values = [row[name] for row in rows if row[name] is not None]
                mean, spread = mean_and_error(values) if values else (None, None)
                line |= {name: mean, f"{name}_standard_error": spread}
            summary.append(line)
        return summary

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"Results({len(self):,} rows of {', '.join(self.measures)})"


def _rows_of_comparison(journal: Journal) -> list[Row]:
    """Of each problem, budget and method, the runs of the same code as the latest one."""
    cells: dict[str, list[tuple[Run, Outcome]]] = defaultdict(list)
    for run, outcome in journal.outcomes.items():
        setting = json.loads(run.setting)
        problem, method = setting["problem"], re.sub(r" [0-9a-f]{16}$", "", run.method)
        cell = {"problem": problem["name"], "method": method, "told": setting["told"]}
        cell |= {key: problem[key] for key in ("score", "steps", "n_states")}
        cells[as_json(cell)].append((run, outcome))
    rows = []
    for key, runs in sorted(cells.items()):
        latest, stamps = runs[-1][0], runs[-1][1].inputs or {}
        rows += [
            json.loads(key) | {"seed": run.repeat, **outcome.rows[0], "failure": outcome.failure}
            for run, outcome in sorted(runs)
            if run[:2] == latest[:2]
            and all(stamps.get(name, one) == one for name, one in (outcome.inputs or {}).items())
        ]
    return rows


def mean_and_error(values: list[float]) -> tuple[float, float | None]:
    """The mean and its standard error, which one value cannot give."""
    spread = statistics.stdev(values) / math.sqrt(len(values)) if values[1:] else None
    return statistics.fmean(values), spread


def write_csv(rows: list[Row], path: Path) -> None:
    columns = dict.fromkeys(key for row in rows for key in row)
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(columns), lineterminator="\n")
        writer.writeheader()
        writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.10g}"
    return inert(value) if isinstance(value, str) else value
