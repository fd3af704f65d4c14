"""Keep linear algebra on one thread."""

from functools import cache
from typing import Any


def one_thread() -> Any:
    """A context for linear algebra, which rounds differently on different numbers of threads."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, found only once it is loaded
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
