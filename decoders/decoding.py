"""`decode` and `assess`: from any source to an abstraction."""

from collections.abc import Callable
from typing import Any

from decoders.abstraction.fitted_maps import abstraction_of_map
from decoders.abstraction.loading import as_state_map
from decoders.abstraction.result import Abstraction
from decoders.abstraction.state_maps import StateMap
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.methods.routing import counts_if_repeating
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
    if not (data.n_steps if isinstance(data, Episodes) else data.n_transitions):
        raise ValueError("no transitions: every episode has fewer than two observations")
    with one_thread():
        found = function(data, n_states, seed, **settings)
        return found if isinstance(found, Abstraction) else _modelled(data, found, name)


def assess(source: Any, state_map: StateMap | PathLike, **options: Any) -> Abstraction:
    """The abstraction of a state map that is already fitted."""
    return _modelled(gather(source, **options), state_map, type(state_map).__name__)


def _modelled(data: Episodes | Counts, state_map: Any, name: str) -> Abstraction:
    observations = data.observations if isinstance(data, Episodes) else data.contexts.values
    complete = as_state_map(state_map, observations=observations)
    classifier = complete.classifier if isinstance(complete, Abstraction) else complete
    return abstraction_of_map(counts_if_repeating(data) or data, classifier, name)
