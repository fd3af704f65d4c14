"""The tables of each observation's state and each step's, for spreadsheets and scripts."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from decoders.data import batches, streaming
from decoders.data.episodes import UNKNOWN, Episodes
from decoders.data.placeholders import RARE
from decoders.encoders.base import Encoder
from decoders.support.chunking import chunks
from decoders.support.files import PathLike, replacing
from decoders.support.integers import ranges
from decoders.support.limits import BELIEFS_AT_ONCE
from decoders.support.spreadsheets import inert

CELL_NUMBERS = 128  # the room that a row's cells take as Python objects, in floats


def write_labels(encoder: Encoder, path: PathLike, observations: Any) -> None:
    observations = batches.as_batch(observations)

    def rows() -> Iterator[tuple]:
        width = max(encoder.n_states, CELL_NUMBERS)
        for some, beliefs in streaming.walk(encoder.predict_proba, observations, width):
            batch = batches.take(observations, some)
            for part in chunks(len(beliefs), sum(p[:1].size for p in batches.leaves(batch))):
                seen = map(_cell, batches.rows(batches.take(batch, part)))
                yield from zip(seen, *_states(beliefs[part]), strict=True)

    _write(path, ["observation", "state", "confidence"], rows())


def write_steps(
    path: PathLike, episodes: Episodes, smooth: Callable[[Episodes], np.ndarray], n_states: int
) -> None:
    """A step's number is left empty where the log does not say it."""

    def rows(part: Episodes) -> Iterable[tuple]:
        run, step = (column[part.is_logged] for column in ranges(part.lengths + 1))
        first = 0 if part.first_steps is None else part.first_steps[run]
        numbers = np.where(first == UNKNOWN, None, first + step * part.overlap)  # type: ignore[call-overload]
        names = map(_cell, part.episode_names[run].tolist())
        return zip(names, numbers, *_states(smooth(part)), strict=True)

    parts = replace(episodes, names=episodes.episode_names).in_parts(BELIEFS_AT_ONCE // n_states)
    _write(path, ["episode", "step", "state", "confidence"], chain.from_iterable(map(rows, parts)))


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
