"""Compare a labelling with the truth."""

from typing import Any

import numpy as np


def misclassification(true: Any, predicted: Any) -> float:
    """The fraction of labels that are wrong under the best one-to-one matching of their names."""
    from scipy.optimize import linear_sum_assignment

    true, predicted = np.asarray(true), np.asarray(predicted)
    if true.shape != predicted.shape or true.size == 0:
        raise ValueError(
            f"expected non-empty labellings of one shape, got {true.shape} and {predicted.shape}"
        )
    true_names, row = np.unique(true.ravel(), return_inverse=True)
    predicted_names, column = np.unique(predicted.ravel(), return_inverse=True)
    shape = len(true_names), len(predicted_names)
    overlap = np.bincount(row * shape[1] + column, minlength=np.prod(shape)).reshape(shape)
    matched = overlap[linear_sum_assignment(overlap, maximize=True)].sum()
    return float((true.size - matched) / true.size)
