"""A plan as a table of actions, for spreadsheets and scripts."""

import csv
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from bmdp_gym.agents.offline.context_states import answers
from bmdp_gym.agents.offline.planned_policy import PlannedPolicy
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.placeholders import RARE
from decoders.support.files import PathLike, replacing
from decoders.support.spreadsheets import inert


def action_rows(plan: PlannedPolicy, observations: Batch | None) -> Iterator[list[Any]]:
    """A header, and a row for each observation, or else each state, and each action that it gets.

    With a horizon, an action holds from its step until that of the next row.
    """
    by_step = ["from_step"] * (plan.horizon is not None)
    if observations is None:
        yield ["state", *by_step, "action"]
        for state, choices in enumerate(plan.q.argmax(axis=2).T):
            yield from ([state, *rest] for rest in changes(plan, choices))
        return

    def rows_of(batch: Batch) -> Iterator[list[Any]]:
        columns = batches.rows(batch), plan.state_map.predict(batch).tolist(), plan.choices(batch)
        for observation, state, choices in zip(*columns, strict=True):
            shown = RARE.text if observation == RARE.number else observation
            yield from ([shown, state, *rest] for rest in changes(plan, choices))

    yield ["observation", "state", *by_step, "action"]
    for rows in answers(
        rows_of, observations, np.arange(batches.length(observations)), plan.q.size
    ):
        yield from rows


def changes(plan: PlannedPolicy, choices: np.ndarray) -> Iterator[list[Any]]:
    for step in np.flatnonzero(np.diff(choices, prepend=-1)).tolist():
        yield [step] * (plan.horizon is not None) + [plan.actions[choices[step]]]


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=np.ndarray.tolist)


def write_rows(rows: Iterator[list[Any]], path: PathLike) -> None:
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [inert(cell) if isinstance(cell, str) else as_text(cell) for cell in row]
            for row in rows
        )
