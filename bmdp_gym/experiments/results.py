"""The runs of an experiment as tidy rows."""

import csv
import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bmdp_gym.experiments.definition import Row, Run, as_json
from bmdp_gym.experiments.journal import Journal
from decoders.support.files import PathLike, replacing
from decoders.support.spreadsheets import inert


@dataclass(frozen=True, repr=False)
class Results:
    """One row a measurement: the sweep, the setting, the method, the repeat, what the trial
    returned, and `failure`, which is empty unless the trial raised."""

    rows: list[Row]
    measures: list[str]

    @classmethod
    def load(cls, folder: PathLike) -> "Results":
        """All the finished runs in the folder of an experiment."""
        return cls.of(Journal.read(Path(folder)))

    @classmethod
    def of(cls, journal: Journal) -> "Results":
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
        return Results(rows, self.measures)

    def column(self, name: str) -> np.ndarray:
        return np.array([row[name] for row in self.rows])

    def distinct(self, name: str) -> list[Any]:
        """The values of a column, in the order in which they first appear."""
        return list(dict.fromkeys(row[name] for row in self.rows))

    def summary(self) -> list[Row]:
        """The mean and standard error of each measure over the repeats, failed ones included."""
        groups = defaultdict(list)
        varying = {"repeat", "failure", *self.measures}
        for row in self.rows:
            groups[as_json({k: v for k, v in row.items() if k not in varying})].append(row)
        summary = []
        for rows in groups.values():
            line = {key: value for key, value in rows[0].items() if key not in varying}
            line |= {"runs": len(rows), "failed": sum(bool(row["failure"]) for row in rows)}
            for name in self.measures:
                mean, spread = mean_and_error([row[name] for row in rows])
                line |= {name: mean, f"{name}_standard_error": spread}
            summary.append(line)
        return summary

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"Results({len(self):,} rows of {', '.join(self.measures)})"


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
