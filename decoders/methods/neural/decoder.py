"""The `neural` method: a learned encoder proposes views, beside those of the linear route."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from decoders.data.log import Log
from decoders.data.vectors import Layout
from decoders.methods.fit import Fit
from decoders.methods.neural.availability import require_torch
from decoders.methods.vectors.decoder import decode_vectors
from decoders.methods.vectors.features import Features
from decoders.methods.vectors.proposals import View, learned_views

N_CODES = 10


def neural(
    log: Log,
    n_states: int | None,
    seed: int,
    *,
    encoder: Callable[[Any], Any] | None = None,
    network: Any = None,
    device: str | None = None,
    effort: float = 1.0,
) -> Fit:
    require_torch("neural")
    from decoders.methods.neural.objectives import Control
    from decoders.methods.neural.training import train

    def propose(features: Features, layout: Layout, rng: np.random.Generator) -> Iterator[View]:
        objective = partial(Control, n_codes=N_CODES, n_actions=features.training.n_actions)
        trained = train(features, layout, objective, rng, network, device, effort)
        learned = features.through(trained.network, trained.outputs)
        yield from learned_views(learned, *np.split(trained.codes, 2, axis=1))

    return decode_vectors(log, n_states, np.random.default_rng(seed), encoder, propose)
