"""Sort observations into contexts that recur, and hold a belief about each context's state.

The first few contexts are never met. They stand in for those that are too new to have a plan.
"""

import hashlib
import math
from typing import Any

import numpy as np

import decoders
from bmdp_gym.agents.online.decoding.beliefs import Beliefs
from bmdp_gym.agents.online.experience import END, Steps
from bmdp_gym.agents.online.interaction import with_room
from bmdp_gym.agents.online.observations import UNKNOWN, Reader, random_sketch
from decoders.support.chunking import chunks
from decoders.support.kmeans import nearest

CELLS_A_ROOT = 2  # cells, over the square root of the steps
# Vectors are decoded, and cut into cells, from a sample within these bounds.
MOST_STEPS, MOST_NUMBERS = 20_000, 30_000_000


class Memory:
    """Numbers the distinct observations, and keeps those that are vectors."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._digests: dict[bytes, int] = {}
        self._vectors = np.zeros((0, reader.width))

    def __len__(self) -> int:
        return len(self.reader.numbers) + len(self._digests)

    @property
    def vectors(self) -> np.ndarray:
        return self._vectors[: len(self._digests)]

    def number(self, observation: Any, *, remember: bool) -> int:
        item = self.reader(observation, remember=remember)
        if self.reader.has_ids:
            return item
        if not self._digests:
            self._vectors = self._vectors.astype(item.dtype)
        item = item.astype(self._vectors.dtype, copy=False)
        digest = hashlib.blake2b(item.tobytes(), digest_size=16).digest()
        if remember and digest not in self._digests:
            self._vectors = with_room(self._vectors, len(self) + 1)
            self._vectors[len(self)] = item
            self._digests[digest] = len(self._digests)
        return self._digests.get(digest, UNKNOWN)

    def forget_vectors(self) -> None:
        self._vectors = self._vectors[:0].copy()


class Ids:
    """Observations that repeat are the contexts, from 1. Until a `decode` there is one state."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self._beliefs: Beliefs | None = None

    def decode(self, steps: Steps, n_actions: int, seed: int) -> None:
        steps = self.relabel(steps)
        self._beliefs = Beliefs(_decode(steps, n_actions, seed), len(self.memory) + 1, steps)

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

    def __init__(self, memory: Memory, steps: Steps, n_actions: int, seed: int) -> None:
        self.memory, vectors = memory, memory.vectors
        sample = _some_episodes(steps, min(MOST_STEPS, MOST_NUMBERS // memory.reader.width))
        self.abstraction = _decode(sample, n_actions, seed, vectors)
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
        cell, state = self._locate(self.memory.reader(observation, remember=False))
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


def _some_episodes(steps: Steps, most: int) -> Steps:
    """Evenly spaced episodes, the latest among them, with about `most` steps in all."""
    episode = np.cumsum(steps.step == 0)
    return steps.select((episode[-1] - episode) % -(-len(episode) // most) == 0)


def _decode(
    steps: Steps, n_actions: int, seed: int, vectors: np.ndarray | None = None
) -> decoders.Abstraction:
    """Decode the numbers, or their `vectors`. All the ends of episodes look alike."""
    lasts = np.flatnonzero(np.append(steps.step[1:], 0) == 0)
    seen = np.insert(steps.context, lasts + 1, steps.following[lasts])
    episodes = decoders.Episodes(
        seen if vectors is None else np.where((seen == END)[:, None], 0, vectors[seen]),
        steps.step[lasts] + 1,
        steps.action,
        steps.reward,
        terminated=steps.following[lasts] == END,
        action_values=np.arange(n_actions),
    )
    method = "counts" if vectors is None else "rich"
    return decoders.decode(episodes, method=method, seed=seed, robust=False, verdict=False)
