"""Give every observation of the history a state, by whichever means suits the observations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import decoders
from bmdp_gym.agents.online.explorer.clusters import LevelClusters
from bmdp_gym.agents.online.explorer.history import History
from bmdp_gym.agents.online.observations import UNKNOWN, Reader

# Labels are learned afresh whenever the history has grown by this factor.
REFIT_GROWTH = 1.5
# Up to this many ids for each state, decoding would save less than its early mistakes cost.
IDS_PER_STATE = 15
MOST_DECODED_ROWS, MOST_NUMBERS = 100_000, 30_000_000
MOST_CHECKED_ROWS = 20_000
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

    def __init__(self, history: History, reader: Reader, max_states: int, seed: int) -> None:
        self.history, self.reader, self.max_states, self.seed = history, reader, max_states, seed
        self.labeller: Labeller = Ids(0) if reader.has_ids else Blind()
        self.labels = np.zeros((history.horizon + 1, 0), np.int32)  # UNKNOWN after the end
        self.refitted_at, self._needs_dynamics = 0, False
        self._clusters: LevelClusters | None = None

    def update(self, *, refit: bool = False) -> None:
        """Take in the episodes that were played since the last call."""
        history, since = self.history, self.labels.shape[1]
        padding = (0, 0), (0, history.n_episodes - since)
        self.labels = np.pad(self.labels, padding, constant_values=UNKNOWN)
        if refit or history.n_episodes >= REFIT_GROWTH * self.refitted_at:
            self.labeller = self._for_ids() if self.reader.has_ids else self._for_vectors()
            self.refitted_at, since = history.n_episodes, 0
        elif isinstance(self.labeller, Ids):
            self.labeller = Ids(len(self.reader.numbers))
        for level, labels in enumerate(self.labels):
            self._relabel(level, since)
            if since and isinstance(clusters := self.labeller, LevelClusters):
                sizes = np.bincount(labels + 1, minlength=clusters.n_labels(level) + 1)[1:]
                if clusters.update(history, level, since, sizes):
                    self._relabel(level, 0)

    @property
    def is_trusted(self) -> bool:
        """Whether the labels seem right. States that only dynamics show need data to be noticed."""
        if isinstance(self.labeller, Decoded) and not self.labeller.is_reliable:
            return False
        is_ample = self.history.lengths.sum() >= AMPLE_STEPS
        return not self._needs_dynamics or self.widest >= self.max_states or is_ample

    @property
    def widest(self) -> int:
        return max(map(self.labeller.n_labels, range(len(self.labels))))

    def _relabel(self, level: int, since: int) -> None:
        if len(rows := self.history.reaching(level, since)):
            items = self.history.observations[level][rows]
            self.labels[level, rows] = self.labeller.label(items, level)

    def _for_ids(self) -> Labeller:
        levels = enumerate(self.history.observations)
        widest = max(len(np.unique(ids[self.history.reaching(level)])) for level, ids in levels)
        self._needs_dynamics = widest > IDS_PER_STATE * self.max_states
        decoded = self._decode("counts") if self._needs_dynamics else None
        return decoded or Ids(len(self.reader.numbers))

    def _for_vectors(self) -> Labeller:
        """Clusters notice a rare state at once. Decoding finds states that only dynamics show."""
        rounds = 3 if self._clusters is None else 1
        rng = np.random.default_rng(self.seed)
        self._clusters = self._clusters or LevelClusters(self.history, self.max_states, rng)
        self._clusters.refit(self.history, rounds)
        self._needs_dynamics = self._leaves_states_out(self._clusters)
        if self._needs_dynamics:
            return self._decode("rich") or self._clusters
        # Where the same states recur, decoded labels let the levels share what they learn.
        looks = self._clusters.distinct_centres()
        decoded = self._decode("rich") if len(looks) <= self.max_states else None
        if decoded and decoded.is_reliable and len(set(decoded.label(looks, 0))) == len(looks):
            return decoded
        return self._clusters

    def _leaves_states_out(self, clusters: LevelClusters) -> bool:
        """Whether actions or rewards still show in the vectors once their centres are taken off."""
        if max(map(len, clusters.centres)) == 1:
            return True
        episodes = self._sample(MOST_CHECKED_ROWS)
        if not episodes.n_steps:
            return False
        firsts = np.repeat(episodes.first_rows, episodes.lengths + 1)
        levels = np.arange(len(firsts)) - firsts
        white = np.empty((len(levels), clusters.whitener.shape[1]), np.float32)
        for level in range(levels.max() + 1):
            rows = levels == level
            white[rows] = clusters.residuals(episodes.observations[rows], level)
        before, after = episodes.before_and_after(white)
        return takes_part(before, np.asarray(episodes.actions), np.asarray(episodes.rewards), after)

    def _sample(self, most_rows: int) -> decoders.Episodes:
        return self.history.episodes(min(most_rows, MOST_NUMBERS // max(self.reader.width, 1)))

    def _decode(self, method: str) -> Decoded | None:
        if not (episodes := self._sample(MOST_DECODED_ROWS)).n_steps:
            return None
        abstraction = decoders.decode(episodes, method=method, seed=self.seed, robust=False)
        item_axes = episodes.observations.ndim - 1
        return Decoded(abstraction, item_axes) if abstraction.n_states > 1 else None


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
