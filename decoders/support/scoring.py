"""Compare a labelling with the truth."""

from typing import Any

import numpy as np


def misclassification(true: Any, predicted: Any) -> float:
    """The fraction of `predicted` labels that miss the `true` ones, under the best matching."""
    from scipy.optimize import linear_sum_assignment

    row, column = _numbered(true, predicted)
    shape = row.max() + 1, column.max() + 1
    overlap = np.bincount(row * shape[1] + column, minlength=np.prod(shape)).reshape(shape)
    matched = overlap[linear_sum_assignment(overlap, maximize=True)].sum()
    return float((len(row) - matched) / len(row))


def accuracy(true: Any, predicted: Any) -> float:
    """The fraction of `predicted` labels that hit the `true` ones, under the best matching."""
    return 1 - misclassification(true, predicted)


def adjusted_mutual_information(true: Any, predicted: Any) -> float:
    """1 if the `predicted` partition is the `true` one, and about 0 if they are unrelated.

    Unlike accuracy, it gives credit for a state that was split into pure parts. From Vinh, Epps
    and Bailey, "Information Theoretic Measures for Clusterings Comparison".
    """
    from sklearn.metrics import adjusted_mutual_info_score

    return float(adjusted_mutual_info_score(*_numbered(true, predicted)))


def _numbered(true: Any, predicted: Any) -> tuple[np.ndarray, np.ndarray]:
    true, predicted = np.asarray(true), np.asarray(predicted)
    if true.shape != predicted.shape or true.size == 0:
        raise ValueError(
            f"expected non-empty labellings of one shape, got {true.shape} and {predicted.shape}"
        )
    row, column = (np.unique(one.ravel(), return_inverse=True)[1] for one in (true, predicted))
    return row, column
