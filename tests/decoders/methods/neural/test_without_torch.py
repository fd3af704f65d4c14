import sys

import numpy as np
import pytest

from decoders import Episodes, decode


@pytest.mark.parametrize("method", ["neural", "inverse-model"])
def test_the_error_names_the_install_command(method, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    log = Episodes.from_arrays(np.random.default_rng(0).random((4, 9, 2)), np.ones((4, 8), int))
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[neural\]"'):
        decode(log, 2, method=method)
