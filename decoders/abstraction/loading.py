"""Get a state map from a file, or from whatever a user hands over as one."""

import os
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

from decoders.abstraction.archive import read_tree
from decoders.abstraction.result import Abstraction
from decoders.abstraction.soundness import check_abstraction
from decoders.data.batches import Batch
from decoders.encoders.base import Encoder, StateMap
from decoders.encoders.kinds import build_encoder, with_code
from decoders.encoders.user_map import UserMap
from decoders.model.latent_model import LatentModel
from decoders.support.files import PathLike
from decoders.verdict.result import Verdict

# What `as_state_map` returns: it has `n_states`, `predict`, `predict_proba` and `unseen`.
CompleteMap = Abstraction | Encoder


def load(
    path: PathLike, *, encoder: Callable[[Any], Any] | None = None, network: Any = None
) -> Abstraction:
    """Read the abstraction that `Abstraction.save` wrote at `path`. No code in the file is run.

    A file cannot hold the code of an `encoder` or `network` given to `decode`, so give it again.
    """
    abstraction = read_tree(path, _build)
    return replace(abstraction, encoder=with_code(abstraction.encoder, str(path), encoder, network))


def as_state_map(
    state_map: StateMap | PathLike, n_states: int | None = None, observations: Batch | None = None
) -> CompleteMap:
    """Any `state_map`, or the path of a saved one, with all the optional parts and checked answers.

    A map that does not say how many states it has needs `n_states`, or a batch of `observations`
    that reaches its last state.
    """
    if isinstance(state_map, str | os.PathLike):
        return load(state_map)
    if isinstance(state_map, CompleteMap):
        return state_map
    return UserMap(state_map, n_states, observations)


def _build(tree: dict[str, Any]) -> Abstraction:
    tree["encoder"] = build_encoder(*tree.pop("classifier"))
    names = tree.keys() & {field.name for field in fields(LatentModel)}
    tree["latent_model"] = LatentModel(**{name: tree.pop(name) for name in names})
    tree["verdict"] = tree["verdict"] and Verdict.from_tree(tree["verdict"])
    abstraction = Abstraction(**tree)
    check_abstraction(abstraction)
    return abstraction
