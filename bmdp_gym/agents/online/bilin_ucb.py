"""BiLinUCB, from Du et al., "Bilinear Classes: A Structural Framework for Provable Generalization
in RL", in the form that Foster and Rakhlin give it."""

import copy
import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bmdp_gym.agents.online.base import OptimisticAgent
from bmdp_gym.agents.online.interaction import (
    Interaction,
    ReturnRange,
    Trajectory,
    is_finite,
    key_of,
)
from bmdp_gym.agents.online.protocol import Learned
from bmdp_gym.agents.online.residuals import Evaluator, Tally
from bmdp_gym.support import checks
from bmdp_gym.support.policies import check_step
from bmdp_gym.support.q_classes import as_q_class

FIRST_BATCH, LARGEST_BATCH = 16, 512  # episodes for each estimate


@dataclass(frozen=True, eq=False, repr=False)
class Selected(Learned):
    """Also the number of the Q function whose policy it is, and those that were not ruled out."""

    chosen: int
    confidence_set: np.ndarray


class EmptyConfidenceSet(ValueError):
    """Every Q function was ruled out. `result` holds the best policy that was tried."""

    result: Selected


class BiLinUCB(OptimisticAgent):
    """Play the most optimistic Q function of a class, and drop those that the episodes refute.

    Args:
        q_functions: A `QClass`, or what its `from_functions` or `from_tables` takes.
        kind: "Q" takes residuals at the actions played. "V" tries uniform actions and weights
            them, which suits functions that rest on different decoders.
        beta: Keep the functions whose squared mean residuals sum to at most this at every step.
            By default each residual is measured against its own standard error.
        theory: Use β = 2K·ln(2·|Q|·H·K / δ) / n, times the squared range of a residual's samples.
        iterations: K, which shares the episodes out evenly. By default a function gets a small
            batch, and larger ones while it survives; with `beta` or `theory`, K is √episodes.
        delta: The accepted chance of ruling out Q*.
        return_range: The lowest and highest return. By default the scale is learned on the way.
    """

    def __init__(
        self,
        q_functions: Any,
        *,
        kind: str = "Q",
        beta: float | None = None,
        theory: bool = False,
        iterations: int | None = None,
        delta: float = 0.05,
        return_range: ReturnRange | None = None,
    ) -> None:
        if theory and beta is not None:
            raise ValueError("the theory sets beta, so give only one of them")
        self.q_class = as_q_class(q_functions)
        self.kind = checks.one_of("kind", kind, ("Q", "V"))
        self.beta = None if beta is None else checks.number("beta", beta)
        super().__init__(theory, delta, return_range)
        if iterations is not None:
            checks.whole_number("iterations", iterations)
        self.iterations = iterations

    def _learn(self, world: Interaction) -> Selected:
        """The result holds the greedy policy that is surest to pay well."""
        self.q_class.check_horizon(world.horizon)
        evaluator = Evaluator(self.q_class, world.n_actions, is_finite(world.observation_space))
        search = Search(self, world, evaluator)
        while world.has_budget:
            search.iterate()
        return search.result()


@dataclass(frozen=True, eq=False, repr=False)
class GreedyPolicy:
    evaluator: Evaluator
    member: int
    horizon: int
    first_action: int
    _known: dict[Hashable, int] = field(default_factory=dict)

    def __call__(self, observation: Any, step: int) -> int:
        check_step(step, self.horizon)
        return self.first_action + self.index(observation, step)

    def index(self, observation: Any, step: int) -> int:
        if not self.evaluator.repeats:
            return self._best(observation, step)
        if (key := (key_of(observation), step)) not in self._known:
            self._known[key] = self._best(observation, step)
        return self._known[key]

    def _best(self, observation: Any, step: int) -> int:
        q_class, n_actions = self.evaluator.q_class, self.evaluator.n_actions
        return int(q_class.values(np.array([self.member]), [observation], step, n_actions).argmax())


class Trial:
    """All that one function's policy has shown so far.

    There is a test for each step, and a last one: whether the policy earns what its function
    promises. That catches errors too thinly spread to show at any one step.
    """

    def __init__(self, policy: GreedyPolicy, size: int) -> None:
        self.policy = policy
        self.tally = Tally(size, policy.horizon + 1)
        self.evidence = np.zeros((2, size, policy.horizon + 1))


class Search:
    """The state of one run."""

    def __init__(self, settings: BiLinUCB, world: Interaction, evaluator: Evaluator) -> None:
        self.settings, self.world, self.evaluator = settings, world, evaluator
        size, horizon = len(settings.q_class), world.horizon
        self.alive = np.arange(size)
        self.trials: dict[int, Trial] = {}
        self.returns: dict[int, list[float]] = {}
        self.evidence = np.zeros((2, size, horizon + 1))
        # The V-type spends an episode on each step, and one more on the policy as it is.
        self.cycle = horizon + 1 if settings.kind == "V" else 1
        self.weight = world.n_actions if settings.kind == "V" else 1
        self.batch, self.beta = self._constants()
        self.log_odds = math.log(
            (horizon + 1) * (1 + world.episodes / FIRST_BATCH) / settings.delta
        )
        # Optimism needs a first state, and there is no other way to see one.
        [first] = world.play(remember, lambda *_: int(world.rng.integers(world.n_actions)), 1)
        self.promised = evaluator.best(self.alive, first.seen[:1], 0)[:, 0]
        self.largest_promise = float(np.abs(self.promised).max())

    def _constants(self) -> tuple[int | None, float | None]:
        """n and β, or None where they adapt."""
        settings, episodes = self.settings, self.world.episodes
        if not (settings.iterations or settings.theory or settings.beta is not None):
            return None, None
        iterations = settings.iterations or math.isqrt(episodes)
        batch = max(1, episodes // (iterations * self.cycle))
        if not settings.theory:
            return batch, settings.beta
        events = 2 * len(settings.q_class) * self.world.horizon * iterations
        spread = self.weight * np.ptp(settings.return_range or ())
        return batch, 2 * iterations * spread**2 * math.log(events / settings.delta) / batch

    def iterate(self) -> None:
        member = int(self.alive[self.promised[self.alive].argmax()])
        if member not in self.trials:
            self.trials[member] = Trial(self._policy(member), len(self.promised))
        trial, returns = self.trials[member], self.returns.setdefault(member, [])
        batch = self.batch or min(max(FIRST_BATCH, len(returns)), LARGEST_BATCH)
        episodes = self._play(trial.policy, batch * self.cycle)
        returns += [sum(episode.rewards) for episode in episodes[:: self.cycle]]
        if self.beta is not None:  # every iteration adds a term of its own to the sum
            trial = Trial(trial.policy, len(self.promised))
        self._measure(trial, episodes)
        self._eliminate(trial)

    def _policy(self, member: int) -> GreedyPolicy:
        return GreedyPolicy(self.evaluator, member, self.world.horizon, self.world.first_action)

    def _play(self, policy: GreedyPolicy, count: int) -> list[Trajectory]:
        """Each cycle plays the policy as it is, and then with a uniform action at each step."""
        world, begin = self.world, len(self.world.returns)

        def choose(observation: Any, step: int) -> int:
            if step + 1 == (len(world.returns) - begin) % self.cycle:
                return int(world.rng.integers(world.n_actions))
            return policy.index(observation, step)

        return list(world.play(remember, choose, count))

    def _measure(self, trial: Trial, episodes: list[Trajectory]) -> None:
        evaluator, tally, kind = self.evaluator, trial.tally, self.settings.kind
        horizon, starts = self.world.horizon, [episode.seen[0] for episode in episodes]
        groups = evaluator.in_groups(self.alive, len(episodes))
        for members in groups:
            self.promised[members] += evaluator.best(members, starts, 0).sum(axis=1)
        for step in range(horizon):
            sample = episodes[step + 1 :: self.cycle] if kind == "V" else episodes
            tally.counts[step] += len(sample)
            for members in groups:
                tally.add(members, step, evaluator.residuals(members, sample, step, horizon, kind))
        own, unaltered = np.array([trial.policy.member]), episodes[:: self.cycle]
        earned = [sum(episode.rewards) for episode in unaltered]
        tally.counts[-1] += len(unaltered)
        tally.add(own, horizon, evaluator.best(own, starts[:: self.cycle], 0) - earned)

    def _eliminate(self, trial: Trial) -> None:
        self.evidence -= trial.evidence
        if self.beta is None:
            spreads = self._spread() * np.append(np.full(self.world.horizon, self.weight), 1)
            trial.evidence = trial.tally.standardised(self.log_odds / 2 * spreads**2)
        else:
            # The episodes may run out within a batch, whose noisier means then count for less.
            shares = trial.tally.counts[:-1] / (self.batch or 1)
            trial.evidence[0, :, :-1] = shares * trial.tally.means[:, :-1] ** 2
        self.evidence += trial.evidence
        score, expected = self.evidence[:, self.alive]
        if self.beta is None:  # Laurent and Massart's tail bound for a weighted χ²
            limit = expected + 2 * np.sqrt(np.abs(expected) * self.log_odds) + 2 * self.log_odds
        else:
            limit = np.full(score.shape, self.beta + 1e-12)
        excess, before = score / limit, self.alive
        self.alive = before[excess.max(axis=1) <= 1]
        for member in np.setdiff1d(list(self.trials), self.alive):
            del self.trials[member]
        if not len(self.alive):
            closest = excess.max(axis=1).argmin()
            raise self._explanation(int(before[closest]), int(excess[closest].argmax()), trial)

    def _spread(self) -> float:
        """How far apart two returns can be."""
        if self.settings.return_range is not None:
            return float(np.ptp(self.settings.return_range))
        return max(float(np.ptp([0, *self.world.returns])), self.largest_promise) or 1.0

    def _explanation(self, member: int, test: int, trial: Trial) -> EmptyConfidenceSet:
        where = f"at step {test}" if test < self.world.horizon else "over a whole episode"
        advice = "" if self.beta is None else ", or raise beta"
        error = EmptyConfidenceSet(
            f"the confidence set is empty after {len(self.world.returns):,} episodes: all "
            f"{len(self.promised):,} Q functions contradict the data. The last to go was number "
            f"{member}, with a mean Bellman residual of {trial.tally.means[member, test]:.3g} "
            f"{where}. The class probably lacks Q*: check its horizon and its scale of rewards, "
            f"add functions{advice}"
        )
        error.result = self.result()
        return error

    def result(self) -> Selected:
        def surely_earned(member: int) -> float:
            returns = self.returns[member]
            error = np.std(returns) / math.sqrt(len(returns))
            return float(np.mean(returns) - 2 * error - spread / len(returns))

        spread = self._spread()
        chosen = max(self.returns, key=surely_earned, default=int(self.promised.argmax()))
        return Selected(self._policy(chosen), np.array(self.world.returns), chosen, self.alive)


def remember(observation: Any, _step: int) -> Any:
    """Some environments write every observation into the same array."""
    return observation if isinstance(observation, int) else copy.deepcopy(observation)
