"""Show observations and actions of any form."""

from typing import Any

from decoders.data.batches import Batch
from decoders.data.placeholders import RARE
from decoders.data.windows import NO_ACTION
from decoders.report import pictures
from decoders.report.markup import Markup, join, tag

PLACEHOLDERS = {RARE.number: RARE.text}
LONGEST_TEXT = 60
LONGEST_VECTOR = 6  # longer ones are drawn


def show_all(batch: Batch) -> list[Markup]:
    """Each value of a batch. Its pictures share one scale of brightness."""
    return [tag("span", parts, class_="value") for parts in _parts(batch)]


def show_windows(windows: Batch, actions: Batch) -> list[Markup]:
    """Each window as its observations in time order, with the action that led to each."""
    names = _parts(actions)
    arrows = [tag("i", " ", name if len(names) > 1 else None, "→ ") for name in names]
    shown = [[latest] for latest in _parts(windows["observations"][0])]
    for seen, taken in zip(windows["observations"][1:], windows["actions"], strict=True):
        for parts, earlier, action in zip(shown, _parts(seen), taken, strict=True):
            parts[:0] = [earlier, arrows[action]] if action != NO_ACTION else []
    return [tag("span", parts, class_="value") for parts in shown]


def _parts(batch: Batch) -> list[Any]:
    if isinstance(batch, dict):
        keys = [tag("i", _shortened(str(key)), ": ") for key in batch]
        rows = zip(*map(_parts, batch.values()), strict=True)
        return [_listed(list(zip(keys, row, strict=True))) for row in rows]
    if isinstance(batch, tuple):
        return [("(", _listed(row), ")") for row in zip(*map(_parts, batch), strict=True)]
    if batch.dtype != object and batch.size > LONGEST_VECTOR * len(batch):
        return pictures.drawn(batch)
    return [tag("bdi", _shortened(_as_text(value))) for value in batch.tolist()]


def _listed(parts: Any) -> Markup:
    return Markup(", ".join(map(join, parts)))


def _as_text(value: Any) -> str:
    if isinstance(value, int) and value in PLACEHOLDERS:
        return PLACEHOLDERS[value]
    if isinstance(value, list):
        return f"[{', '.join(map(_as_text, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 1] + "…"
