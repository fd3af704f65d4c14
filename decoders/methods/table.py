"""The one table of built-in methods, and how any method is found and called."""

import inspect
import pkgutil
from typing import Any, NamedTuple, Protocol

from decoders.abstraction.state_maps import StateMap
from decoders.data.episodes import Episodes
from decoders.support.importing import import_named


class Method(Protocol):
    """Learns a state map from episodes. `n_states` is None if the user leaves it open."""

    def __call__(self, episodes: Episodes, n_states: int | None, seed: int, /) -> StateMap: ...


class BuiltIn(NamedTuple):
    """Where a method is, as `module:function`, so that it is imported only when it is used."""

    function: str
    chooses_n_states: bool = False
    takes_counts: bool = False


METHODS = {
    "auto": BuiltIn("decoders.methods.auto:auto", True, True),
    "counts": BuiltIn("decoders.methods.auto:counts", True, True),
    "rich": BuiltIn("decoders.methods.auto:rich", True),
    "neural": BuiltIn("decoders.methods.neural.decoder:neural", True),
    "inverse-model": BuiltIn("decoders.methods.neural.inverse:inverse_model"),
    "two-phase": BuiltIn("decoders.methods.published.decoder:two_phase", takes_counts=True),
    "spectral": BuiltIn("decoders.methods.published.decoder:spectral", takes_counts=True),
    "kmeans": BuiltIn("decoders.methods.baselines.geometric:kmeans"),
    "pca-kmeans": BuiltIn("decoders.methods.baselines.geometric:pca_kmeans"),
    "cca-kmeans": BuiltIn("decoders.methods.baselines.geometric:cca_kmeans"),
    "svd-kmeans": BuiltIn("decoders.methods.baselines.spectral:svd_kmeans"),
}


def find_method(method: str | Method) -> Method:
    """The function behind a built-in name or `module:function`. A function passes through."""
    if not isinstance(method, str):
        found: Any = method
    elif method in METHODS:
        found = pkgutil.resolve_name(METHODS[method].function)
    elif ":" in method:
        found = import_named(method, "method")
    else:
        raise ValueError(
            f"unknown method {method!r}; choose from {', '.join(METHODS)}, or give module:function"
        )
    try:
        inspect.signature(found).bind("episodes", "n_states", "seed")
    except TypeError:
        raise ValueError(
            f"a method is a name, or a function f(episodes, n_states, seed), and {method!r} is "
            "neither; for a map that is already fitted, use decoders.assess"
        ) from None
    return found


def settings_of(function: Method) -> set[str]:
    """The keywords of `decode` that a built-in method takes."""
    parameters = inspect.signature(function).parameters.values()
    return {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
