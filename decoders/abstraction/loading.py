"""Get a state map from a file, or from whatever a user hands over as one."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from decoders.abstraction.archive import read_tree
from decoders.abstraction.classifier_kinds import build_classifier, with_code
from decoders.abstraction.history_tree import HistoryTree
from decoders.abstraction.result import Abstraction
from decoders.abstraction.soundness import check_abstraction
from decoders.abstraction.state_maps import Classifier, StateMap, UserMap
from decoders.abstraction.verdict import Verdict
from decoders.data.batches import Batch
from decoders.support.files import PathLike

# What `as_state_map` returns: it has `n_states`, `predict`, `predict_proba` and `unseen`.
CompleteMap = Abstraction | Classifier


def load(
    path: PathLike, *, encoder: Callable[[Any], Any] | None = None, network: Any = None
) -> Abstraction:
    """Read an abstraction that `Abstraction.save` wrote. No code in the file is run.

    A file cannot hold the code of an `encoder` or `network` given to `decode`, so give it again.
    """
    abstraction = read_tree(path, _build)
    if isinstance(tree := abstraction.classifier, HistoryTree):
        base = with_code(tree.base, str(path), encoder, network)
        return replace(abstraction, classifier=replace(tree, base=base))
    return replace(
        abstraction, classifier=with_code(abstraction.classifier, str(path), encoder, network)
    )


def as_state_map(
    state_map: StateMap | PathLike, n_states: int | None = None, observations: Batch | None = None
) -> CompleteMap:
    """Any state map, or the path of a saved one, with all the optional parts and checked answers.

    A map that does not say how many states it has needs `n_states`, or a batch of `observations`
    that reaches its last state.
    """
    if isinstance(state_map, str | os.PathLike):
        return load(state_map)
    if isinstance(state_map, CompleteMap):
        return state_map
    return UserMap(state_map, n_states, observations)


def _build(tree: dict[str, Any]) -> Abstraction:
    kind, parts = tree["classifier"]
    if kind == HistoryTree.kind:
        tree["classifier"] = HistoryTree.from_tree(build_classifier(*parts.pop("base")), **parts)
    else:
        tree["classifier"] = build_classifier(kind, parts)
    tree["verdict"] = tree["verdict"] and Verdict.from_tree(tree["verdict"])
    abstraction = Abstraction(**tree)
    check_abstraction(abstraction)
    return abstraction
