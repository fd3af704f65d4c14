"""How a return adds up rewards: a horizon, a discount, or both."""

import math
from dataclasses import dataclass

import numpy as np

from bmdp_gym.support import checks
from decoders.support.limits import require_at_most

MAX_SWEEPS = 10**6
NEGLIGIBLE = 1e-6  # a discounted weight at which rewards no longer count
SETTLED = 1e-9  # a change in V, relative to its size, at which further sweeps are not needed


@dataclass(frozen=True)
class Span:
    horizon: int | None
    discount: float

    @classmethod
    def of(cls, horizon: int | None, discount: float) -> "Span":
        discount = checks.number("discount", discount, most=1)
        if horizon is not None:
            return cls(checks.whole_number("horizon", horizon), discount)
        if discount == 1:
            raise ValueError("give a horizon, or a discount below 1, or both")
        span = cls(None, discount)
        require_at_most(span.steps, MAX_SWEEPS, f"steps that a discount of {discount} looks ahead")
        return span

    @property
    def steps(self) -> int:
        """The horizon, or else the steps after which rewards no longer count."""
        return self.horizon or math.ceil(math.log(NEGLIGIBLE, max(self.discount, NEGLIGIBLE)))

    @property
    def total_weight(self) -> float:
        """The return of a reward of 1 at every step."""
        gamma = self.discount
        return self.steps if gamma == 1 else (1 - gamma**self.steps) / (1 - gamma)

    def is_probe(self, steps_to_go: int) -> bool:
        """Whether to run a test on the V with so many steps to go. A few, far apart, are enough."""
        return steps_to_go.bit_count() == 1 and steps_to_go != self.horizon


def has_settled(value: np.ndarray, later_value: np.ndarray) -> bool:
    return bool(np.all(np.abs(value - later_value) <= SETTLED * np.abs(value)))
