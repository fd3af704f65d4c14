"""The one table of built-in methods, and how any method is found and called."""

import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from decoders.data.episodes import Episodes
from decoders.data.log import Log
from decoders.encoders.base import StateMap
from decoders.methods.fit import Fit
from decoders.support.importing import import_named


class Method(Protocol):
    """Learns a state map from episodes. `n_states` is None if the user leaves it open."""

    def __call__(self, episodes: Episodes, n_states: int | None, seed: int, /) -> StateMap: ...


class BuiltIn(NamedTuple):
    """Where a method is, as `module:function`, so that it is imported only when it is used.

    One that `is_complete` can choose the number of states, and returns a `Fit`. It and one that
    `takes_counts` are given a `Log`, and the others episodes.
    """

    function: str
    is_complete: bool = False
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


@dataclass(frozen=True, eq=False)
class Call:
    """A method with all its arguments but the data."""

    name: str
    function: Callable[..., Any]
    n_states: int | None
    seed: int
    settings: dict[str, Any]
    takes_counts: bool = False
    is_complete: bool = False

    @classmethod
    def of(
        cls,
        method: str | Method,
        n_states: int | None,
        seed: int,
        requested: dict[str, Any],
        offered: dict[str, Any],
    ) -> "Call":
        """The method must take each `requested` setting that is not None, and may the `offered`."""
        function = _find(method)
        name = (
            method
            if isinstance(method, str)
            else getattr(method, "__name__", type(method).__name__)
        )
        built_in = METHODS.get(name) if isinstance(method, str) else None
        if built_in and n_states is None and not built_in.is_complete:
            raise ValueError(f"the {name} method needs the number of states; auto chooses it")
        taken = inspect.signature(function).parameters if built_in else ()
        settings = {key: value for key, value in requested.items() if value is not None}
        for key in settings:
            if key not in taken:
                raise ValueError(f"the {name} method takes no {key}")
        if "encoder" in settings and not callable(settings["encoder"]):
            raise ValueError("the encoder must be a function")
        settings |= {key: value for key, value in offered.items() if key in taken}
        if built_in is None:
            return cls(name, function, n_states, seed, settings)
        takes_counts = built_in.takes_counts and "encoder" not in settings
        return cls(name, function, n_states, seed, settings, takes_counts, built_in.is_complete)

    def __call__(self, log: Log) -> Fit:
        data: Any = log
        if not (self.is_complete or self.takes_counts):
            assert log.episodes is not None
            data = log.episodes.unbroken()  # so that each step lies between two observations
        return Fit.of(
            self.function(data, self.n_states, self.seed, **self.settings), log, self.n_states
        )


def _find(method: str | Method) -> Method:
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
