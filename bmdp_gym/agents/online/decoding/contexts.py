"""Sort observations into contexts that recur, and hold a belief about each context's state.

The first few contexts are never met. They stand in for those that are too new to have a plan.
"""

import math
from typing import Any

import numpy as np

from bmdp_gym.agents.online.decoding.beliefs import Beliefs
from bmdp_gym.agents.online.experience import END, Steps
from bmdp_gym.agents.online.observations import UNKNOWN, Observations, random_sketch
from decoders.support.chunking import chunks
from decoders.support.kmeans import nearest

CELLS_A_ROOT = 2  # cells, over the square root of the steps
MOST_STEPS = 20_000  # from which vectors are decoded and cut into cells


class Ids:
    """Observations that repeat are the contexts, from 1. Until a `decode` there is one state."""

    def __init__(self, memory: Observations) -> None:
        self.memory = memory
        self._beliefs: Beliefs | None = None

    def decode(self, steps: Steps, n_actions: int, seed: int) -> None:
        steps = self.relabel(steps)
        abstraction = steps.decoded(None, n_actions, seed, verdict=False)
        self._beliefs = Beliefs(abstraction, len(self.memory) + 1, steps)

    def of_number(self, number: int) -> int:
        return number + 1

    def of_observation(self, observation: Any) -> int:
        return self.memory.number(observation, remember=False) + 1

    def stand_in(self, context: int) -> int:
        return 0

    def relabel(self, steps: Steps) -> Steps:
        following = np.where(steps.following == END, END, steps.following + 1)
        return steps._replace(context=steps.context + 1, following=following)

    def beliefs(self, steps: Steps) -> np.ndarray:
        count = len(self.memory) + 1
        return np.ones((count, 1)) if self._beliefs is None else self._beliefs.given(steps, count)


class Cells:
    """For vectors that do not repeat, a context is a decoded state within a small cell.

    The decoder sees past noise, but overlooks a state until it has been met often. The cells cover
    everything seen within one radius, so a vector unlike all others is a new context at once.
    """

    def __init__(self, memory: Observations, steps: Steps, n_actions: int, seed: int) -> None:
        self.memory, vectors = memory, memory.vectors
        sample = steps.sample(MOST_STEPS, memory.width)
        self.abstraction = sample.decoded(vectors, n_actions, seed, verdict=False)
        self.sketch = random_sketch(vectors.shape[1], np.random.default_rng(seed))
        self.origin = vectors[0] @ self.sketch
        points = np.concatenate([self._sketched(vectors[rows]) for rows in chunks(*vectors.shape)])
        count = math.ceil(CELLS_A_ROOT * math.sqrt(len(sample.step)))
        self.centres, self.radius = farthest_first(points[np.unique(sample.context)], count)
        self.numbers = {(UNKNOWN, state): state for state in range(self.abstraction.n_states)}
        self._states = list(self.numbers.values())
        cells, states = nearest(points, self.centres), self.abstraction.predict(vectors)
        self._contexts = list(map(self._context, cells.tolist(), states.tolist()))

    def _sketched(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.sketch - self.origin

    def _context(self, cell: int, state: int) -> int:
        if (cell, state) not in self.numbers:
            self.numbers[cell, state] = len(self.numbers)
            self._states.append(state)
        return self.numbers[cell, state]

    def _locate(self, vector: np.ndarray) -> tuple[int, int]:
        distances = np.square(self.centres - self._sketched(vector)).sum(axis=1)
        cell = int(distances.argmin()) if distances.min() <= self.radius**2 else UNKNOWN
        return cell, int(self.abstraction.predict(vector[None])[0])

    def of_number(self, number: int) -> int:
        if number == len(self._contexts):
            cell, state = self._locate(vector := self.memory.vectors[number])
            if cell == UNKNOWN:
                cell = len(self.centres)
                self.centres = np.vstack([self.centres, self._sketched(vector)])
            self._contexts.append(self._context(cell, state))
        return self._contexts[number]

    def of_observation(self, observation: Any) -> int:
        cell, state = self._locate(self.memory.vector(observation))
        return self.numbers.get((cell, state), state)

    def stand_in(self, context: int) -> int:
        return self._states[context]

    def relabel(self, steps: Steps) -> Steps:
        contexts = np.array([*self._contexts, END])
        return steps._replace(context=contexts[steps.context], following=contexts[steps.following])

    def beliefs(self, steps: Steps) -> np.ndarray:
        return np.eye(self.abstraction.n_states)[self._states]


Contexts = Ids | Cells


def farthest_first(points: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """Up to `count` centres, and the radius within which they cover the points.

    From Gonzalez, "Clustering to Minimize the Maximum Intercluster Distance". Unlike k-means, it
    gives an outlier a centre however many points lie elsewhere.
    """
    chosen: list[int] = []
    distances = np.full(len(points), np.inf)
    norms = np.einsum("ij,ij->i", points, points)
    while len(chosen) < count and distances.max() > 1e-9 * norms.max():
        chosen.append(last := int(distances.argmax()))
        np.minimum(distances, norms + norms[last] - 2 * (points @ points[last]), out=distances)
    return points[chosen], math.sqrt(max(distances.max(), 0))
