"""The tables of each observation's state and each step's, for spreadsheets and scripts."""

import csv
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from decoders.data import batches
from decoders.data.episodes import UNKNOWN, Episodes
from decoders.data.placeholders import RARE
from decoders.encoders.base import Encoder
from decoders.support.files import PathLike, replacing
from decoders.support.integers import ranges
from decoders.support.spreadsheets import inert

ROWS_AT_ONCE = 1 << 14


def write_labels(encoder: Encoder, path: PathLike, observations: Any) -> None:
    observations = batches.as_batch(observations)

    def rows() -> Iterator[tuple]:
        for start in range(0, batches.length(observations), ROWS_AT_ONCE):
            batch = batches.take(observations, slice(start, start + ROWS_AT_ONCE))
            yield from zip(
                map(_cell, batches.rows(batch)), *_states(encoder.predict_proba(batch)), strict=True
            )

    _write(path, ["observation", "state", "confidence"], rows())


def write_steps(path: PathLike, episodes: Episodes, beliefs: np.ndarray) -> None:
    """A step's number is left empty where the log does not say it."""
    run, step = (column[episodes.is_logged] for column in ranges(episodes.lengths + 1))
    first = 0 if episodes.first_steps is None else episodes.first_steps[run]
    numbers = np.where(first == UNKNOWN, None, first + step * episodes.overlap)  # type: ignore[call-overload]
    names = map(_cell, episodes.episode_names[run].tolist())
    _write(
        path,
        ["episode", "step", "state", "confidence"],
        zip(names, numbers, *_states(beliefs), strict=True),
    )


def _states(beliefs: np.ndarray) -> tuple[Iterable, Iterable]:
    return beliefs.argmax(axis=1), (f"{value:.4f}" for value in beliefs.max(axis=1))


def _write(path: PathLike, header: list[str], rows: Iterable[tuple]) -> None:
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)


def _cell(observation: Any) -> str:
    if observation == RARE.number:
        return RARE.text
    if isinstance(observation, str):
        return inert(observation)
    return json.dumps(observation, ensure_ascii=False)
