"""Give every observation of the history a state, by whichever means suits the observations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import decoders
from bmdp_gym.agents.online.experience import END, Experience, Steps
from bmdp_gym.agents.online.explorer.clusters import LevelClusters
from bmdp_gym.agents.online.interaction import Interaction
from bmdp_gym.agents.online.observations import UNKNOWN, Observations

# Labels are learned afresh whenever the history has grown by this factor.
REFIT_GROWTH = 1.5
# Up to this many ids for each state, decoding would save less than its early mistakes cost.
IDS_PER_STATE = 15
MOST_DECODED_STEPS, MOST_CHECKED_STEPS = 100_000, 20_000
# What is left of a vector beside its cluster's centre holds states if its effect is this many
# times what noise could give, in squares.
FIRM = 4.0
RELIABLE = 0.02  # the expected share of wrong labels
AMPLE_STEPS = 20_000


@dataclass(frozen=True)
class Ids:
    """Each id is a state of its own."""

    count: int
    is_shared = True

    def n_labels(self, level: int) -> int:
        return self.count

    def label(self, ids: Any, level: int) -> np.ndarray:
        return np.where(ids < self.count, ids, UNKNOWN)


@dataclass(frozen=True)
class Decoded:
    """The states that `decode` finds in all levels together."""

    abstraction: decoders.Abstraction
    item_axes: int
    is_shared = True

    def n_labels(self, level: int) -> int:
        return self.abstraction.n_states

    @property
    def is_reliable(self) -> bool:
        """Doubts about the policy or its coverage do not count, since exploring causes them."""
        verdict, error = self.abstraction.verdict, self.abstraction.expected_error
        if verdict is None or verdict.outcome not in ("helps", "doubtful"):
            return False
        lacks_states = any(finding.check == "missing states" for finding in verdict.findings)
        return not lacks_states and (error or 0) < RELIABLE

    def label(self, items: Any, level: int) -> np.ndarray:
        if np.ndim(items) == self.item_axes:
            return self.abstraction.predict(np.asarray(items)[None])[0]
        return self.abstraction.predict(items)


class Blind:
    """One state, for the first episodes."""

    is_shared = True

    def n_labels(self, level: int) -> int:
        return 1

    def label(self, vectors: np.ndarray, level: int) -> np.ndarray:
        return np.zeros(np.shape(vectors)[:-1], np.int64)


Labeller = Ids | Decoded | LevelClusters | Blind


class Labelling:
    """The labeller of the moment, and `labels`, its verdict on each episode and level."""

    def __init__(
        self, world: Interaction, history: Experience, seen: Observations, max_states: int
    ) -> None:
        self.world, self.history, self.seen, self.max_states = world, history, seen, max_states
        self.seed = int(world.rng.integers(2**31))
        self.labeller: Labeller = Ids(0) if seen.has_ids else Blind()
        self.labels = np.zeros((world.horizon + 1, 0), np.int32)  # UNKNOWN after the end
        self.refitted_at, self._needs_dynamics = 0, False
        self._clusters: LevelClusters | None = None

    def items(self, numbers: Any) -> Any:
        """Numbered observations as a labeller takes them."""
        return numbers if self.seen.has_ids else self.seen.vectors[numbers]

    def steps(self) -> Steps:
        """The history, with labels for its contexts."""
        steps = self.history.steps
        episode = np.cumsum(steps.step == 0) - 1
        here, there = (self.labels[steps.step + k, episode].astype(np.int64) for k in (0, 1))
        return steps._replace(context=here, following=there)

    def update(self, *, refit: bool = False) -> None:
        """Take in the episodes that were played since the last call."""
        history, since = self.history, self.labels.shape[1]
        padding = (0, 0), (0, history.n_episodes - since)
        self.labels = np.pad(self.labels, padding, constant_values=UNKNOWN)
        if refit or history.n_episodes >= REFIT_GROWTH * self.refitted_at:
            self.labeller = self._for_ids() if self.seen.has_ids else self._for_vectors()
            self.refitted_at, since = history.n_episodes, 0
        elif isinstance(self.labeller, Ids):
            self.labeller = Ids(len(self.seen))
        for level, labels in enumerate(self.labels):
            self._relabel(level, since)
            if since and isinstance(clusters := self.labeller, LevelClusters):
                sizes = np.bincount(labels + 1, minlength=clusters.n_labels(level) + 1)[1:]
                if clusters.update(history, self.seen.vectors, level, since, sizes):
                    self._relabel(level, 0)

    @property
    def is_trusted(self) -> bool:
        """Whether the labels seem right. States that only dynamics show need data to be noticed."""
        if isinstance(self.labeller, Decoded) and not self.labeller.is_reliable:
            return False
        is_ample = len(self.history) >= AMPLE_STEPS
        return not self._needs_dynamics or self.widest >= self.max_states or is_ample

    @property
    def widest(self) -> int:
        return max(map(self.labeller.n_labels, range(len(self.labels))))

    def _relabel(self, level: int, since: int) -> None:
        episodes, numbers = self.history.at_level(level, since)
        if len(episodes):
            self.labels[level, episodes] = self.labeller.label(self.items(numbers), level)

    def _for_ids(self) -> Labeller:
        widest = max(len(np.unique(self.history.at_level(h)[1])) for h in range(len(self.labels)))
        self._needs_dynamics = widest > IDS_PER_STATE * self.max_states
        decoded = self._decode() if self._needs_dynamics else None
        return decoded or Ids(len(self.seen))

    def _for_vectors(self) -> Labeller:
        """Clusters notice a rare state at once. Decoding finds states that only dynamics show."""
        rounds = 3 if self._clusters is None else 1
        rng, vectors = np.random.default_rng(self.seed), self.seen.vectors
        self._clusters = self._clusters or LevelClusters(
            self.history, vectors, len(self.labels), self.max_states, rng
        )
        self._clusters.refit(self.history, vectors, rounds)
        self._needs_dynamics = self._leaves_states_out(self._clusters)
        if self._needs_dynamics:
            return self._decode() or self._clusters
        # Where the same states recur, decoded labels let the levels share what they learn.
        looks = self._clusters.distinct_centres()
        decoded = self._decode() if len(looks) <= self.max_states else None
        if decoded and decoded.is_reliable and len(set(decoded.label(looks, 0))) == len(looks):
            return decoded
        return self._clusters

    def _leaves_states_out(self, clusters: LevelClusters) -> bool:
        """Whether actions or rewards still show in the vectors once their centres are taken off."""
        if max(map(len, clusters.centres)) == 1:
            return True
        steps = self.history.steps.sample(MOST_CHECKED_STEPS, self.seen.width)
        if not len((steps := steps.select(steps.following != END)).step):
            return False
        before, after = np.empty((2, len(steps.step), clusters.whitener.shape[1]), np.float32)
        for level in range(steps.step.max() + 1):
            rows = steps.step == level
            before[rows] = clusters.residuals(self.items(steps.context[rows]), level)
            after[rows] = clusters.residuals(self.items(steps.following[rows]), level + 1)
        return takes_part(before, steps.action, steps.reward, after)

    def _decode(self) -> Decoded | None:
        steps = self.history.steps.sample(MOST_DECODED_STEPS, self.seen.width)
        vectors = None if self.seen.has_ids else self.seen.vectors
        abstraction = steps.decoded(vectors, self.world.n_actions, self.seed, verdict=True)
        return Decoded(abstraction, int(vectors is not None)) if abstraction.n_states > 1 else None


def takes_part(
    before: np.ndarray, action: np.ndarray, reward: np.ndarray, after: np.ndarray
) -> bool:
    """Whether whitened vectors predict the rewards, or move with the actions.

    What they predict of themselves whatever the action, as a distractor does, is taken off first.
    Each matrix below then has standard normal entries if they do neither.
    """
    design = np.column_stack([np.ones(len(before), before.dtype), before])
    errors = after - design @ np.linalg.lstsq(design.T @ design, design.T @ after)[0]
    moving, paying = [], []
    for taken in np.unique(action):
        rows = action == taken
        # Rare actions count for less, since their noise is not normal.
        scale = np.sqrt(rows.sum() + 2 * before.shape[1])
        moving.append(design[rows].T @ errors[rows] / scale)
        paying.append((reward[rows] - reward[rows].mean()) @ before[rows] / scale)
        paying[-1] /= reward[rows].std() or 1
    effects = np.concatenate(moving), np.array(moving)[:, 0], np.array(paying)
    return any(np.linalg.norm(m, 2) ** 2 > FIRM * np.sqrt(m.shape).sum() ** 2 for m in effects)
