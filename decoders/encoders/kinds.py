"""Rebuild each kind of encoder from what a file holds of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from decoders.data.vocabulary import Vocabulary
from decoders.encoders.base import Encoder
from decoders.encoders.cells import Cells
from decoders.encoders.classifier import VectorClassifier
from decoders.encoders.clones import Clones, WindowFilter
from decoders.encoders.grouped import Grouped
from decoders.encoders.history_tree import HistoryTree
from decoders.encoders.networks import UserNetwork
from decoders.encoders.novelty import Region
from decoders.encoders.table import ContextTable, GeneralisingTable


def _generalising_table(contexts: Any, fallback: Any, **parts: Any) -> GeneralisingTable:
    if isinstance(fallback, dict):  # formats 1 and 2 do not name its kind
        fallback = VectorClassifier.from_tree(**fallback)
        if not fallback.regions:  # in format 1, whatever is not in the table is unseen
            nowhere = Region(np.zeros((len(fallback.mean), 1)), np.zeros((1, 1)), reach=-1.0)
            fallback = replace(fallback, regions=(nowhere,))
    else:
        fallback = build_encoder(*fallback)
    if fallback.n_states != len(parts["prior"]):
        raise ValueError("the table and its classifier do not fit together")
    return GeneralisingTable(Vocabulary(contexts), fallback=fallback, **parts)


BUILDERS: dict[str, Callable[..., Encoder]] = {
    ContextTable.kind: ContextTable.from_tree,
    VectorClassifier.kind: VectorClassifier.from_tree,
    GeneralisingTable.kind: _generalising_table,
    HistoryTree.kind: HistoryTree.from_tree,
    Grouped.kind: Grouped,
    Cells.kind: Cells.from_tree,
    Clones.kind: Clones,
    WindowFilter.kind: WindowFilter,
}


def build_encoder(kind: str, tree: dict[str, Any]) -> Encoder:
    """The inverse of an encoder's `kind` and `to_tree`."""
    if kind not in BUILDERS:
        raise ValueError(f"unknown kind of classifier {kind!r}")
    if "base" in tree:
        tree = tree | {"base": build_encoder(*tree["base"])}
    return BUILDERS[kind](**tree)


def with_code(found: Any, name: str, features: Callable[..., Any] | None, network: Any) -> Encoder:
    """The encoder of the file `name`, with the user's code that a file cannot hold."""
    for inner in "base", "fallback":
        if hasattr(found, inner):
            return replace(
                found, **{inner: with_code(getattr(found, inner), name, features, network)}
            )
    # A network that lost to simpler features is not in the file, and the user cannot know that.
    if isinstance(getattr(found, "network", None), UserNetwork):
        if network is None:
            raise ValueError(
                f"{name} holds the weights of a network, but a file cannot hold its code: "
                "pass one like it, as decoders.load(path, network=...)"
            )
        found = replace(found, network=found.network.within(network))
    if getattr(found, "source_form", None) is None:
        if features is not None:
            raise ValueError(f"{name} was learned without an encoder, so it takes none")
        return found
    if not callable(features):
        raise ValueError(
            f"{name} was learned with an encoder, which a file cannot hold: "
            "pass the same one, as decoders.load(path, encoder=...)"
        )
    return replace(found, encoder=features)
