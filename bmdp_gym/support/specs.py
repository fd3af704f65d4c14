"""Keep environment specs fit for JSON."""

import os
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """Replace NumPy values and paths, for which Minari would drop a whole spec."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
