"""`decode` and `assess`: from any source to an abstraction."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from decoders.abstraction.diagnostics.examination import examined
from decoders.abstraction.loading import load
from decoders.abstraction.result import Abstraction
from decoders.abstraction.state_maps import StateMap
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.data.repeats import episodes_to_keep
from decoders.methods.judging import Judge
from decoders.methods.table import METHODS, Method, find_method, settings_of
from decoders.sources import gather, read
from decoders.support.checks import whole_number
from decoders.support.files import PathLike
from decoders.support.limits import check_n_states
from decoders.support.threads import one_thread


def decode(
    source: Any,
    n_states: int | None = None,
    *,
    method: str | Method = "auto",
    seed: int = 0,
    verdict: bool = True,
    robust: bool = True,
    effort: float | None = None,
    encoder: Callable[[Any], Any] | None = None,
    network: Any = None,
    device: str | None = None,
    kmedians: str = "numpy",
    **options: Any,
) -> Abstraction:
    """Find the hidden states behind the observations of a source."""
    function: Any = find_method(method)
    built_in = METHODS.get(method) if isinstance(method, str) else None
    name = method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)
    seed = whole_number("the seed", seed, least=0)
    if n_states is not None:
        check_n_states(n_states)
        n_states = int(n_states)
    elif built_in and not built_in.chooses_n_states:
        raise ValueError(f"the {name} method needs the number of states; auto chooses it")
    if encoder is not None and not callable(encoder):
        raise ValueError("the encoder must be a function")
    taken = settings_of(function) if built_in else set()
    given = {"effort": effort, "encoder": encoder, "network": network, "device": device}
    settings: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    for key in settings.keys() - taken:
        raise ValueError(f"the {name} method takes no {key}")
    settings |= {k: v for k, v in {"robust": robust, "kmedians": kmedians}.items() if k in taken}

    if built_in and built_in.takes_counts and encoder is None:
        data = gather(source, **options)
    elif isinstance(source, Counts):
        raise ValueError(f"the {name} method learns from episodes, and counts are not enough")
    else:
        options.pop("scheduler", None)  # only counting runs on a cluster
        data = read(source, **options)
    _require_steps(data)

    data, kept = _without_repeats(data)

    def fit(part: Episodes | Counts) -> Any:
        return function(part, n_states, seed, **settings)

    with one_thread():
        if built_in and built_in.chooses_n_states:
            found, unsure = fit(data), None
        elif verdict:
            found, unsure = Judge(data, name, n_states).of_method(fit, seed)
        else:
            found = Judge(data, name, n_states).modelled(fit(data))
        if found.n_states == 1 and found.expected_error is not None:
            # Finding no second state does not show that there is none, so claim a blind guess.
            found = replace(found, expected_error=0.5)
        found = replace(found, verdict=examined(found, data, unsure) if verdict else None)
    if kept is not None and found.episode_reliability is not None:
        reliability = np.ones(len(kept))  # positions stay those of the source
        reliability[kept] = found.episode_reliability
        found = replace(found, episode_reliability=reliability)
    return found


def assess(source: Any, state_map: StateMap | PathLike, **options: Any) -> Abstraction:
    """The abstraction of a state map that is already fitted: its model, and a verdict.

    The verdict says that the map may have seen the held-out steps, so give data that is new to it
    where you can. The source and the options are those of `decode`.
    """
    data = gather(source, **options)
    _require_steps(data)
    data = _without_repeats(data)[0]
    if isinstance(state_map, str | os.PathLike):
        state_map = load(state_map)
    name = state_map.method if isinstance(state_map, Abstraction) else type(state_map).__name__
    with one_thread():
        found = Judge(data, name).of_fitted(state_map)
        return replace(found, verdict=examined(found, data))


def _without_repeats(data: Episodes | Counts) -> tuple[Episodes | Counts, np.ndarray | None]:
    """The data with episodes that were copied counted once and, if any were, which are kept."""
    if isinstance(data, Counts) or (kept := episodes_to_keep(data)).all():
        return data, None
    return data.select(kept), kept


def _require_steps(data: Episodes | Counts) -> None:
    if not (data.n_steps if isinstance(data, Episodes) else data.n_transitions):
        raise ValueError("no transitions: every episode has fewer than two observations")
