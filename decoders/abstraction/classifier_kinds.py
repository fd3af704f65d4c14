"""Rebuild each kind of classifier from what a file holds of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from decoders.abstraction.context_table import ContextTable, GeneralisingTable
from decoders.abstraction.networks import UserNetwork
from decoders.abstraction.novelty import Region
from decoders.abstraction.state_maps import Classifier
from decoders.abstraction.vector_classifier import VectorClassifier
from decoders.data.vocabulary import Vocabulary


def _generalising_table(contexts: Any, **parts: Any) -> GeneralisingTable:
    fallback = VectorClassifier.from_tree(**parts.pop("fallback"))
    if fallback.n_states != len(parts["prior"]) or fallback.source_form is not None:
        raise ValueError("the table and its classifier do not fit together")
    if not fallback.regions:  # in format 1, whatever is not in the table is unseen
        nowhere = Region(np.zeros((len(fallback.mean), 1)), np.zeros((1, 1)), reach=-1.0)
        fallback = replace(fallback, regions=(nowhere,))
    return GeneralisingTable(Vocabulary(contexts), fallback=fallback, **parts)


BUILDERS: dict[str, Callable[..., Classifier]] = {
    ContextTable.kind: ContextTable.from_tree,
    VectorClassifier.kind: VectorClassifier.from_tree,
    GeneralisingTable.kind: _generalising_table,
}


def build_classifier(kind: str, tree: dict[str, Any]) -> Classifier:
    if kind not in BUILDERS:
        raise ValueError(f"unknown kind of classifier {kind!r}")
    return BUILDERS[kind](**tree)


def with_code(
    classifier: Classifier, name: str, encoder: Callable[..., Any] | None, network: Any = None
) -> Classifier:
    """The classifier of the file `name`, with the user's code that a file cannot hold."""
    return _with_encoder(_with_network(classifier, name, network), name, encoder)


def _with_network(classifier: Classifier, name: str, module: Any) -> Classifier:
    # A network that lost to simpler features is not in the file, and the user cannot know that.
    if not (
        isinstance(classifier, VectorClassifier) and isinstance(classifier.network, UserNetwork)
    ):
        return classifier
    if module is None:
        raise ValueError(
            f"{name} holds the weights of a network, but a file cannot hold its code: "
            "pass one like it, as decoders.load(path, network=...)"
        )
    return replace(classifier, network=classifier.network.within(module))


def _with_encoder(
    classifier: Classifier, name: str, encoder: Callable[..., Any] | None
) -> Classifier:
    if not isinstance(classifier, VectorClassifier) or classifier.source_form is None:
        if encoder is not None:
            raise ValueError(f"{name} was learned without an encoder, so it takes none")
        return classifier
    if not callable(encoder):
        raise ValueError(
            f"{name} was learned with an encoder, which a file cannot hold: "
            "pass the same one, as decoders.load(path, encoder=...)"
        )
    return replace(classifier, encoder=encoder)
