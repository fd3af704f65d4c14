"""`decode`: from any source to an abstraction."""

from functools import cache
from numbers import Integral
from typing import Any

import numpy as np

from decoders.abstraction import Abstraction
from decoders.counts import Counts
from decoders.episodes import Episodes
from decoders.estimation import abstraction_of_counts
from decoders.limits import check_model_size, check_n_states
from decoders.sources import gather

METHODS = ("auto", "two-phase", "spectral")


def decode(
    source: Any,
    n_states: int | None = None,
    *,
    method: str = "auto",
    seed: int = 0,
    kmedians: str = "numpy",
    **options: Any,
) -> Abstraction:
    """Find the hidden states behind the observations of a source.

    Args:
        source: `Episodes`, `Counts`, a Minari dataset or its id or path, a table or its path, or
            a list of these.
        n_states: The number of states, terminal ones included. None chooses it.
        method: "auto", the published "two-phase" method, or its first phase alone, "spectral".
        seed: The same seed gives the same result on any number of cores.
        kmedians: For the published method, "numpy" or "pyclustering".
        options: How to read the source, as for `decoders.read`, and a Dask `scheduler`.
    """
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    if not isinstance(seed, Integral) or seed < 0:
        raise ValueError(f"the seed must be a whole number from 0, got {seed!r}")
    if n_states is not None:
        check_n_states(n_states)
        n_states = int(n_states)
    elif method != "auto":
        raise ValueError(f"the {method} method needs the number of states; only auto chooses it")

    data = gather(source, **options)
    if not (data.n_steps if isinstance(data, Episodes) else data.n_transitions):
        raise ValueError("no transitions: every episode has fewer than two observations")
    rng = np.random.default_rng(seed)
    counts = Counts.from_episodes(data) if isinstance(data, Episodes) else data
    check_model_size(counts.n_contexts, counts.n_actions, n_states or 1)
    # BLAS rounds differently on different numbers of threads.
    with _thread_pools().limit(limits=1, user_api="blas"):
        if method == "auto":
            from decoders.auto.decoder import decode_counts

            return decode_counts(counts, n_states, rng)
        assert n_states is not None
        return _decode_as_published(counts, n_states, method, kmedians, rng)


def _decode_as_published(
    counts: Counts, n_states: int, method: str, kmedians: str, rng: np.random.Generator
) -> Abstraction:
    from decoders import two_phase

    labels = two_phase.spectral_clustering(counts, n_states, rng, kmedians)
    if method == "two-phase":
        labels = two_phase.improve_likelihood(counts, labels, n_states)
    return abstraction_of_counts(counts, np.eye(n_states, dtype=np.float32)[labels], method=method)


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, found only once it is loaded
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
