"""The table of each observation's state, for spreadsheets and scripts."""

import csv
import json
from typing import Any

from decoders.abstraction.state_maps import Classifier
from decoders.data import batches
from decoders.data.placeholders import END, RARE
from decoders.support.files import PathLike, replacing
from decoders.support.spreadsheets import inert

ROWS_AT_ONCE = 1 << 14


def write_labels(classifier: Classifier, path: PathLike, observations: Any) -> None:
    observations = batches.as_batch(observations)
    if batches.length(observations) and (is_end := END.marks(observations)).any():
        observations = batches.take(observations, ~is_end)
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["observation", "state", "confidence"])
        for start in range(0, batches.length(observations), ROWS_AT_ONCE):
            batch = batches.take(observations, slice(start, start + ROWS_AT_ONCE))
            belief = classifier.predict_proba(batch)
            confidence = (f"{value:.4f}" for value in belief.max(axis=1).tolist())
            cells = map(_cell, batches.rows(batch))
            writer.writerows(zip(cells, belief.argmax(axis=1).tolist(), confidence, strict=True))


def _cell(observation: Any) -> str:
    if observation == RARE.number:
        return RARE.text
    if isinstance(observation, str):
        return inert(observation)
    return json.dumps(observation, ensure_ascii=False)
