"""What an experiment consists of."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = dict[str, Any]


@dataclass(frozen=True)
class Sweep:
    """Settings to compare. A setting is a dict of keywords for the trial, in plain JSON."""

    name: str
    settings: Sequence[Row]

    @classmethod
    def over(cls, name: str, values: Iterable[Any], /, **fixed: Any) -> "Sweep":
        """The sweep that varies the keyword `name` and holds the others fixed."""
        return cls(name, [fixed | {name: value} for value in values])


@dataclass(frozen=True)
class Experiment:
    """Every method is tried on every setting of the sweeps, `repeats` times.

    Attributes:
        summary: One line for the list of experiments.
        trial: `trial(method, seed, **setting)` gives a dict of the measures, or a list of them
            with further keys, such as the episode, for a curve. The methods of one repeat get the
            same seed, and so can meet the same data. Define it at the top level of a module.
        measures: The names of the numbers that a trial measures.
        if_failed: `if_failed(**setting)` gives what a trial that raised counts as, in the same
            form: the worst that it could have measured.
        plot: Draws the `Results`, which may lack some sweeps and methods.
        revision: Raise it when the trial changes, so that old and new runs are not mixed.
    """

    name: str
    summary: str
    sweeps: Sequence[Sweep]
    methods: Sequence[str]
    trial: Callable[..., Row | list[Row]]
    measures: Sequence[str]
    if_failed: Callable[..., Row | list[Row]]
    plot: "Callable[[Any], Figure] | None" = None
    repeats: int = 10
    revision: int = 1


class Run(NamedTuple):
    """One call of a trial. `setting` is canonical JSON, so sweeps that cross share their runs."""

    setting: str
    method: str
    repeat: int

    @classmethod
    def of(cls, setting: Row, method: str, repeat: int) -> "Run":
        return cls(as_json(dict(sorted(setting.items()))), method, repeat)

    def seed(self, base: int) -> int:
        """A seed that depends on neither the order of the runs nor which others there are."""
        digest = hashlib.sha256(f"{base} {self.setting} {self.repeat}".encode()).digest()
        return int.from_bytes(digest[:4]) >> 1


class Outcome(NamedTuple):
    """What a run measured, the exception that it raised, and the stamps of its inputs if known."""

    rows: list[Row]
    failure: str = ""
    inputs: dict[str, str] | None = None


def as_json(value: Any) -> str:
    """One line of JSON, with NumPy's numbers as Python's."""
    return json.dumps(value, default=lambda array: array.tolist(), allow_nan=False)
