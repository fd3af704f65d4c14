"""How a return adds up rewards, and backward induction over that many steps."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bmdp_gym.support import checks
from decoders.support.limits import require_at_most

MAX_STEPS = 10**6
NEGLIGIBLE = 1e-6  # a discounted weight at which rewards no longer count
CONVERGED = 1e-9  # an error in V, relative to its size


@dataclass(frozen=True)
class Span:
    """The steps whose rewards count, and what a reward is worth one step later."""

    steps: int
    discount: float

    @classmethod
    def of(cls, horizon: int | None, discount: float) -> "Span":
        """Without a horizon, the steps are those after which rewards no longer count."""
        discount = checks.number("discount", discount, most=1)
        if horizon is not None:
            steps, what = checks.whole_number("horizon", horizon), "steps of the horizon"
        elif discount < 1:
            steps = math.ceil(math.log(NEGLIGIBLE, max(discount, NEGLIGIBLE)))
            what = f"steps that a discount of {discount} looks ahead"
        else:
            raise ValueError("give a horizon, or a discount below 1, or both")
        require_at_most(steps, MAX_STEPS, what)
        return cls(steps, discount)

    def weight(self, begin: int = 0, end: int | None = None) -> float:
        """The return of a reward of 1 at every step from `begin` up to `end`."""
        end, gamma = self.steps if end is None else end, self.discount
        return end - begin if gamma == 1 else (gamma**begin - gamma**end) / (1 - gamma)

    def induct(
        self,
        backup: Callable[[int, np.ndarray], np.ndarray],
        size: int,
        changes: np.ndarray,
        can_end: bool,
    ) -> None:
        """Call `backup` from the last step to the first, each time with the V that it last gave.

        `changes` flags the steps whose backup differs from that of the step before. Between them,
        once a backup only adds a constant to V, the remaining ones are skipped. If episodes
        `can_end`, that constant must be zero, since V after the end does not rise with the rest.
        """
        since = np.maximum.accumulate(np.arange(self.steps) * changes)
        step, value = self.steps - 1, np.zeros(size)
        while step >= 0:
            later, value = value, backup(step, value)
            if (skipped := step - int(since[step]) - 1) > 0:
                gain = 0 if can_end else np.median(value - later)
                if np.all(np.abs(value - later - gain) <= CONVERGED * np.abs(value)):
                    step, value = step - skipped, value + gain * self.weight(1, skipped + 1)
            step -= 1
