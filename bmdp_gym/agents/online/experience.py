"""The steps that an agent has played, and whether their outcomes depend on when they were."""

from typing import NamedTuple

import numpy as np

from bmdp_gym.agents.online.interaction import Trajectory, with_room

END = -1  # what follows a step that ended its episode
# The accepted chance that a run ever takes a context to change with the step when none does.
FALSE_ALARM = 0.05


class Steps(NamedTuple):
    """Columns with an entry for each step played. Contexts and actions are numbered from 0."""

    step: np.ndarray
    context: np.ndarray
    action: np.ndarray
    following: np.ndarray
    reward: np.ndarray

    def select(self, rows: slice | np.ndarray) -> "Steps":
        return Steps(*(column[rows] for column in self))


class Experience:
    """Trajectories of numbered contexts, laid end to end."""

    def __init__(self) -> None:
        self._size = 0
        self._numbers, self._rewards = np.zeros((0, 4), np.int32), np.zeros(0)

    def add(self, trajectory: Trajectory) -> Steps:
        """Keep the steps of a trajectory, and return them."""
        seen, actions, rewards = trajectory.seen, trajectory.actions, trajectory.rewards
        following = [END if context is None else context for context in seen[1:]]
        new = slice(self._size, self._size + len(actions))
        self._size = new.stop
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
    evidence = np.maximum(
        _log_bayes_factor(pair, steps.step, pays_well, len(pairs)),
        _log_bayes_factor(pair[early], steps.step[early], steps.following[early] - END, len(pairs)),
    )
    return np.unique(pairs[evidence > np.log(2 * len(pairs) / FALSE_ALARM)] // n_actions)


def _log_bayes_factor(
    pair: np.ndarray, step: np.ndarray, outcome: np.ndarray, n_pairs: int
) -> np.ndarray:
    """For each pair: each step draws its own Dirichlet(shared), against all using the shared."""
    from scipy.special import gammaln  # slow to import

    n_steps, n_outcomes = step.max(initial=0) + 1, int(outcome.max(initial=0)) + 1
    event, cell = pair * n_outcomes + outcome, pair * n_steps + step
    _, which, totals = np.unique(event, return_inverse=True, return_counts=True)
    _, first, counts = np.unique(event * n_steps + step, return_index=True, return_counts=True)
    shared = totals[which[first]] / np.bincount(pair)[pair[first]]
    gains = gammaln(shared + counts) - gammaln(shared) - counts * np.log(shared)
    cells, sizes = np.unique(cell, return_counts=True)
    costs = np.bincount(cells // n_steps, gammaln(1 + sizes), n_pairs)
    return np.bincount(pair[first], gains, n_pairs) - costs
