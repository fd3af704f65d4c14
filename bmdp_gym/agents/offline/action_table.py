"""A plan as a table of actions, for spreadsheets and scripts."""

import csv
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from bmdp_gym.agents.offline.planned_policy import PlannedPolicy
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.placeholders import RARE
from decoders.support.chunking import chunks
from decoders.support.files import PathLike, replacing
from decoders.support.spreadsheets import inert


def action_rows(plan: PlannedPolicy, observations: Batch | None) -> Iterator[list[Any]]:
    """A header, and a row for each observation, or else each state, and each action that it gets.

    With a horizon, an action holds from its step until that of the next row.
    """
    by_step, actions = ["from_step"] * bool(plan.horizon), batches.rows(plan.actions)
    firsts = np.searchsorted(plan.table_of_step, np.arange(len(plan.q))).tolist()

    def changes(choices: np.ndarray) -> Iterator[list[Any]]:
        for table in np.flatnonzero(np.diff(choices, prepend=-1)):
            yield [firsts[table]] * len(by_step) + [actions[choices[table]]]

    if observations is None:
        yield ["state", *by_step, "action"]
        q = np.where(plan.is_logged, plan.q, -np.inf)
        for state, choices in enumerate(q.argmax(axis=2).T):
            yield from ([state, *rest] for rest in changes(choices))
        return
    yield ["observation", "state", *by_step, "action"]
    for rows in chunks(batches.length(observations), plan.q.size):
        batch = batches.take(observations, rows)
        columns = batches.rows(batch), plan.state_map.predict(batch).tolist(), plan.choose(batch)
        for observation, state, choices in zip(*columns, strict=True):
            shown = RARE.text if observation == RARE.number else observation
            yield from ([shown, state, *rest] for rest in changes(choices))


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
