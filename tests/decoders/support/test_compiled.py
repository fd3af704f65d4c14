import numba
import pytest

from decoders.support.compiled import kernel


def test_a_kernel_compiles_where_no_cache_can_be_kept():
    scope = {"__name__": "nowhere"}
    exec(compile("def double(x): return 2 * x", "/nowhere/double.py", "exec"), scope)
    with pytest.raises(RuntimeError, match="no locator"):  # as in a read-only install and home
        numba.njit(scope["double"], cache=True)
    assert kernel(scope["double"])(4) == 8
