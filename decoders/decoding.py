"""`decode` and `assess`: from any source to an abstraction."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from decoders.abstraction.loading import load
from decoders.abstraction.result import Abstraction
from decoders.abstraction.state_maps import StateMap
from decoders.abstraction.verdict import Verdict
from decoders.data.action_bins import binned, centres_of
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.data.repeats import episodes_to_keep
from decoders.data.windows import latest, windowed
from decoders.methods.judging import Judge, classifier_of
from decoders.methods.table import Call, Method
from decoders.sources import gather, read
from decoders.support.checks import whole_number
from decoders.support.files import PathLike
from decoders.support.limits import check_n_states
from decoders.support.threads import one_thread

MAX_HISTORY = 64


def decode(
    source: Any,
    n_states: int | None = None,
    *,
    method: str | Method = "auto",
    seed: int = 0,
    history: int = 1,
    action_bins: int | None = None,
    verdict: bool = True,
    robust: bool = True,
    effort: float | None = None,
    encoder: Callable[[Any], Any] | None = None,
    network: Any = None,
    device: str | None = None,
    kmedians: str = "numpy",
    **options: Any,
) -> Abstraction:
    """Find the hidden states behind the observations of a source.

    Args:
        source: `Episodes`, `Counts`, a Minari dataset or its id or path, a table or its path, or
            a list of these.
        n_states: The number of states, terminal ones included. None chooses it.
        method: A name in `METHODS`, a function `f(episodes, n_states, seed)` that returns a state
            map, or "module:function". "auto" counts observations that repeat, and learns a
            classifier for those that do not.
        seed: The same seed gives the same result on any number of cores.
        history: How many of the latest observations a state may depend on, with the actions
            between them. The `n_states` of single observations are split as far as that helps.
        action_bins: Into how many even bins to cut each coordinate of continuous actions.
        verdict: Whether to test the answer. A method that returns a bare state map is then called
            twice: first without the held-out episodes, and then with them.
        robust: Whether counting guards against corrupted episodes and overbearing contexts.
        effort: How long counting searches for faint states, as a multiple of the usual work.
        encoder: A function from a batch of observations to one row of features for each, such
            as a pretrained network. The classifier then learns from the features.
        network, device: For neural methods, a `torch.nn.Module` to train, and where to train it.
        kmedians: For the published method, "numpy" or "pyclustering".
        options: How to read the source, as for `decoders.read`, and a Dask `scheduler`.
    """
    seed = whole_number("the seed", seed, least=0)
    history = whole_number("history", history, most=MAX_HISTORY)
    if n_states is not None:
        check_n_states(n_states)
        n_states = int(n_states)
    requested = {"effort": effort, "encoder": encoder, "network": network, "device": device}
    call = Call.of(method, n_states, seed, requested, {"robust": robust, "kmedians": kmedians})

    takes_counts = call.takes_counts and history == 1 and action_bins is None
    data, kept = _without_repeats(_data(source, options, takes_counts))
    if action_bins is not None:
        assert isinstance(data, Episodes)
        data, action_bins = binned(data, centres_of(data, action_bins)), int(action_bins)
    fit: Callable[[Any], Any] = call
    if history > 1:
        assert isinstance(data, Episodes)
        actions, action = data.encode_actions()
        data = windowed(replace(data, action_values=actions.values), action, history)
        fit = partial(_with_memory, call)

    with one_thread():
        if call.judges_itself and history == 1:
            found, unsure = call(data), None
        else:
            judge = Judge(data, call.name, n_states, of_windows=history > 1)
            found, unsure = (
                judge.of_method(fit, seed) if verdict else (judge.modelled(fit(data)), None)
            )
        if found.n_states == 1 and found.expected_error is not None:
            # Finding no second state does not show that there is none, so claim a blind guess.
            found = replace(found, expected_error=0.5)
        judged = _examined(found, data, unsure) if verdict else None
    reliability = found.episode_reliability
    if kept is not None and reliability is not None:
        reliability = np.ones(len(kept))  # positions stay those of the source
        reliability[kept] = found.episode_reliability
    return replace(found, verdict=judged, episode_reliability=reliability, action_bins=action_bins)


def assess(source: Any, state_map: StateMap | PathLike, **options: Any) -> Abstraction:
    """The abstraction of a state map that is already fitted: its model, and a verdict.

    The verdict says that the map may have seen the held-out steps, so give data that is new to it
    where you can. The source and the options are those of `decode`.
    """
    if isinstance(state_map, str | os.PathLike):
        state_map = load(state_map)
    ours = state_map if isinstance(state_map, Abstraction) else None
    history, action_bins = (1, None) if ours is None else (ours.history, ours.action_bins)
    data = _without_repeats(_data(source, options, history == 1 and action_bins is None))[0]
    if ours is not None and isinstance(data, Episodes):
        data = ours.prepare(data)
    name = type(state_map).__name__ if ours is None else ours.method
    with one_thread():
        found = Judge(data, name, of_windows=history > 1).of_fitted(state_map)
        return replace(found, verdict=_examined(found, data), action_bins=action_bins)


def _data(source: Any, options: dict[str, Any], takes_counts: bool) -> Episodes | Counts:
    if takes_counts:
        data = gather(source, **options)
    elif isinstance(source, Counts):
        raise ValueError("these settings need episodes, and counts are not enough")
    else:
        options.pop("scheduler", None)  # only counting runs on a cluster
        data = read(source, **options)
    if not (data.n_steps if isinstance(data, Episodes) else data.n_transitions):
        raise ValueError("no transitions: every episode has fewer than two observations")
    return data


def _examined(found: Abstraction, data: Episodes | Counts, unsure: float | None = None) -> Verdict:
    from decoders.abstraction.diagnostics.examination import examined  # SciPy is slow to import

    return examined(found, data, unsure)


def _with_memory(call: Call, windows: Episodes) -> StateMap:
    from decoders.methods.history import grow

    plain = replace(windows, observations=latest(windows.observations))
    return grow(
        classifier_of(call(plain), plain, call.n_states), windows, np.random.default_rng(call.seed)
    )


def _without_repeats(data: Episodes | Counts) -> tuple[Episodes | Counts, np.ndarray | None]:
    """The data with episodes that were copied counted once and, if any were, which are kept."""
    if isinstance(data, Counts) or (kept := episodes_to_keep(data)).all():
        return data, None
    return data.select(kept), kept
