"""The file that keeps an experiment's runs: a line of JSON for its settings, then one a run.

Runs are appended as they finish, so a kill costs at most a torn last line, which is dropped.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bmdp_gym.experiments.definition import Experiment, Outcome, Row, Run, as_json
from decoders.support.files import replacing

FILE_NAME = "runs.jsonl"
FORMAT, VERSION = "bmdp-experiment", 1
HEADER_TYPES = {
    "experiment": str,
    "revision": int,
    "seed": int,
    "sweeps": dict,
    "methods": list,
    "measures": list,
    "release": str,
}
COMPARE = "compare"  # the name in the header of a comparison
ADVICE = "choose another folder, or delete this one"


def new_header(name: str, revision: int, measures: Sequence[str]) -> Row:
    """The header of a journal that takes any runs, since it lists no sweeps and no methods."""
    return {
        "format": FORMAT,
        "version": VERSION,
        "experiment": name,
        "revision": revision,
        "seed": 0,
        "sweeps": {},
        "methods": [],
        "measures": list(measures),
        "release": version("bmdp-gym"),
    }


def header_of(experiment: Experiment, seed: int) -> Row:
    header = new_header(experiment.name, experiment.revision, experiment.measures) | {
        "seed": seed,
        "sweeps": {sweep.name: list(sweep.settings) for sweep in experiment.sweeps},
        "methods": list(experiment.methods),
    }
    return json.loads(as_json(header))


@dataclass
class Journal:
    """One without a path is kept in memory alone."""

    path: Path | None
    header: Row
    outcomes: dict[Run, Outcome]

    @classmethod
    def read(cls, folder: Path) -> "Journal":
        path = folder / FILE_NAME
        lines = path.read_bytes().split(b"\n")[:-1] or [b""]
        number = 1
        try:
            header = json.loads(lines[0])
            is_newer = header["format"] == FORMAT and header["version"] > VERSION
            if not is_newer:
                _check_header(header)
                outcomes: dict[Run, Outcome] = {}
                for number, line in enumerate(lines[1:], start=2):  # noqa: B007
                    run, outcome = _parse_run(json.loads(line), header["measures"])
                    outcomes.pop(run, None)
                    outcomes[run] = outcome
                return cls(path, header, outcomes)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise ValueError(f"{path} is damaged at line {number}") from None
        raise ValueError(f"{path} has format version {header['version']}: upgrade bmdp-gym")

    @classmethod
    def open(cls, folder: Path, header: Row) -> "Journal":
        """Start a journal, or resume one that has the same settings."""
        path = folder / FILE_NAME
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            if any(not entry.name.startswith(".") for entry in folder.iterdir()):
                raise FileExistsError(f"{folder} holds files that are not results; choose another")
            with replacing(path) as temporary:
                temporary.write_text(as_json(header) + "\n", encoding="utf-8")
        journal = cls.read(folder)
        for key in HEADER_TYPES:
            theirs = journal.header[key]
            if key != "release" and theirs != header[key]:
                other = f"other {key}" if isinstance(theirs, dict | list) else f"{key} {theirs}"
                raise ValueError(f"{folder} holds the results of {other}; {ADVICE}")
        return journal

    def prepare_to_append(self) -> None:
        if self.path is None:
            return
        if self.header["release"] != (release := version("bmdp-gym")):
            raise ValueError(
                f"{self.path.parent} holds the results of bmdp-gym {self.header['release']}, which "
                f"may differ from those of {release}; {ADVICE}"
            )
        os.truncate(self.path, self.path.read_bytes().rfind(b"\n") + 1)

    def append(self, run: Run, outcome: Outcome) -> None:
        self.outcomes.pop(run, None)  # so that the latest comes last
        self.outcomes[run] = outcome
        if self.path is not None:
            told = {key: value for key, value in outcome._asdict().items() if value is not None}
            entry = run._asdict() | {"setting": json.loads(run.setting)} | told
            with self.path.open("ab") as file:
                file.write(as_json(entry).encode() + b"\n")


def _check_header(header: Any) -> None:
    is_sound = (
        header["format"] == FORMAT
        and all(isinstance(header[key], kind) for key, kind in HEADER_TYPES.items())
        and all(isinstance(name, str) for name in header["methods"] + header["measures"])
        and all(isinstance(one, dict) for sweep in header["sweeps"].values() for one in sweep)
    )
    if not is_sound:
        raise ValueError


def _parse_run(entry: Any, measures: list[str]) -> tuple[Run, Outcome]:
    run = Run.of(entry["setting"], str(entry["method"]), int(entry["repeat"]))
    values = [row[name] for row in entry["rows"] for name in measures]
    if not all(isinstance(value, int | float | None) for value in values):
        raise ValueError
    inputs = dict(entry["inputs"]) if "inputs" in entry else None
    return run, Outcome(entry["rows"], str(entry["failure"]), inputs)
