"""The steps that an agent has played, their states, and whether outcomes depend on the step."""

from typing import NamedTuple

import numpy as np

from bmdp_gym.agents.online.interaction import Trajectory, with_room
from decoders import Abstraction, Episodes, decode
from decoders.model.dependence import split_evidence

END = -1  # what follows a step that ended its episode
# The accepted chance that a run ever takes a context to change with the step when none does.
FALSE_ALARM = 0.05
MOST_NUMBERS = 30_000_000  # in the vectors of a sample


class Steps(NamedTuple):
    """Columns with an entry for each step played. Contexts and actions are numbered from 0."""

    step: np.ndarray
    context: np.ndarray
    action: np.ndarray
    following: np.ndarray
    reward: np.ndarray

    def select(self, rows: slice | np.ndarray) -> "Steps":
        return Steps(*(column[rows] for column in self))

    def sample(self, most: int, width: int) -> "Steps":
        """Evenly spaced episodes, the latest among them, with about `most` steps in all.

        They are fewer if their observations are vectors of a great `width`.
        """
        episode, most = np.cumsum(self.step == 0), min(most, MOST_NUMBERS // max(width, 1))
        return self.select((episode[-1] - episode) % -(-len(episode) // most) == 0)

    def decoded(
        self, vectors: np.ndarray | None, n_actions: int, seed: int, *, verdict: bool
    ) -> Abstraction:
        """The states of whole episodes, whose contexts are ids or else rows of `vectors`."""
        lasts = np.flatnonzero(np.append(self.step[1:], 0) == 0)
        seen = np.insert(self.context, lasts + 1, self.following[lasts])
        logged, method = seen[seen != END], "counts" if vectors is None else "rich"
        episodes = Episodes(
            logged if vectors is None else vectors[logged],
            self.step[lasts] + 1,
            self.action,
            self.reward,
            terminated=self.following[lasts] == END,
            action_values=np.arange(n_actions),
            unlogged=seen == END,
        )
        return decode(episodes, method=method, seed=seed, robust=False, verdict=verdict)


class Experience:
    """Trajectories of numbered contexts, laid end to end."""

    def __init__(self) -> None:
        self._size = self.n_episodes = 0
        self._bounds = np.zeros(1, np.int64)  # of the episodes' rows
        self._numbers, self._rewards = np.zeros((0, 4), np.int32), np.zeros(0)

    def add(self, trajectory: Trajectory) -> Steps:
        """Keep the steps of a trajectory, and return them."""
        seen, actions, rewards = trajectory.seen, trajectory.actions, trajectory.rewards
        following = [END if context is None else context for context in seen[1:]]
        new = slice(self._size, self._size + len(actions))
        self._size, self.n_episodes = new.stop, self.n_episodes + 1
        self._bounds = with_room(self._bounds, self.n_episodes + 1)
        self._bounds[self.n_episodes] = new.stop
        self._numbers = with_room(self._numbers, new.stop)
        self._rewards = with_room(self._rewards, new.stop)
        self._numbers[new].T[:] = range(len(actions)), seen[:-1], actions, following
        self._rewards[new] = rewards
        return self._steps(new)

    def __len__(self) -> int:
        return self._size

    @property
    def steps(self) -> Steps:
        return self._steps(slice(self._size))

    def at_level(self, level: int, since: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The episodes from `since` on that went on for so many steps, and their contexts there."""
        bounds = self._bounds[since : self.n_episodes + 1]
        episodes = np.flatnonzero(np.diff(bounds) >= level)
        contexts = self._numbers[bounds[episodes] + max(level - 1, 0), 3 if level else 1]
        return since + episodes[contexts != END], contexts[contexts != END]

    def _steps(self, rows: slice) -> Steps:
        step, context, action, following = self._numbers[rows].T.astype(np.int64)
        return Steps(step, context, action, following, self._rewards[rows])


def changing_with_step(steps: Steps, horizon: int) -> np.ndarray:
    """The contexts in which some action pays or leads differently at different steps.

    Asking again as the data grows does not add to the chance of a false alarm, since a Bayes
    factor is a martingale.
    """
    n_actions = int(steps.action.max()) + 1
    pairs, pair = np.unique(steps.context * n_actions + steps.action, return_inverse=True)
    mean_reward = np.bincount(pair, steps.reward) / np.bincount(pair)
    pays_well = steps.reward > mean_reward[pair]
    # Many environments report their time limit as a termination, which changes no decision.
    early = steps.step < horizon - 1
    evidence = split_evidence(pair, 1 * pays_well, steps.step, np.ones(1))[0]
    if early.any():
        [moving] = split_evidence(
            pair[early], steps.following[early], steps.step[early], np.ones(1)
        )
        evidence[: len(moving)] = np.maximum(evidence[: len(moving)], moving)
    return np.unique(pairs[evidence > np.log(2 * len(pairs) / FALSE_ALARM)] // n_actions)
