"""What all methods share of one problem and seed: the log, the fresh episodes, and the scores."""

import copy
import warnings
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import decoders
from bmdp_gym.agents import plan
from bmdp_gym.experiments.comparison.behaviour import returns_of
from bmdp_gym.experiments.comparison.problem import (
    CONTROL,
    FRESH_STEPS,
    Problem,
    model_of,
    noise_seed,
)
from bmdp_gym.experiments.comparison.scores import held_out_gain, is_truthful, planning_success
from bmdp_gym.experiments.definition import Row
from bmdp_gym.simulation.rollouts import Rollouts
from decoders import Abstraction, Episodes
from decoders.data.holding_out import Folds

MEASURES = [
    "accuracy",
    "adjusted_mutual_information",
    "states",
    "true_states",
    "return",
    "best_return",
    "planning_success",
    "seconds",
    "truthful",
    "likelihood",
]
FEWEST_EPISODES = 20  # for the return of a plan


@dataclass(eq=False)
class Instance:
    """A log for the methods, and fresh episodes for their scores, each with any true states."""

    problem: Problem
    seed: int
    log: Episodes
    states: np.ndarray | None
    fresh: Episodes
    fresh_states: np.ndarray | None

    @staticmethod
    def of(problem: Problem, seed: int) -> "Instance":
        instance = _held_out(problem, seed) if problem.env is None else _simulated(problem, seed)
        if problem.score == "accuracy" and instance.states is None:
            raise ValueError(
                f"the problem {problem.name} shows no true states, so it has no accuracy"
            )
        return instance

    @cached_property
    def n_states(self) -> int:
        """What methods are told. Where nobody knows it, the number that `decode` finds."""
        known = self.problem.n_states or self.worst["true_states"]
        return known or max(2, decoders.decode(self.log, seed=self.seed, verdict=False).n_states)

    @cached_property
    def worst(self) -> Row:
        """What a failed run counts as. A score that does not apply is None."""
        row: Row = dict.fromkeys(MEASURES)
        if self.states is not None:
            row |= {"accuracy": 0, "adjusted_mutual_information": 0}
            row["true_states"] = len(np.unique(self.states))
        return row | ({"likelihood": 0} if self.problem.score == "likelihood" else {})

    def scores(self, found: Abstraction) -> Row:
        row = {"states": found.n_states, "claimed_error": found.expected_error}
        row |= {"verdict": found.verdict and found.verdict.outcome}  # type: ignore[dict-item]
        if self.problem.score == "likelihood":
            row["likelihood"] = held_out_gain(found, self.log, self.fresh)
        if self.fresh_states is not None:
            if found.has_memory:
                states = found.filter(self.fresh).argmax(axis=1)
            else:
                states = found.predict(copy.deepcopy(self.fresh.observations))
            labels = self.fresh_states, states
            row["accuracy"] = 1 - decoders.misclassification(*labels)
            row["adjusted_mutual_information"] = decoders.adjusted_mutual_information(*labels)
        return row


@dataclass(eq=False)
class Simulated(Instance):
    """An instance with an environment, in which plans on the states are tried too."""

    rollouts: Rollouts
    env: Any

    @property
    def has_rewards(self) -> bool:
        return (model := model_of(self.env)) is None or bool(model.reward.any())

    @cached_property
    def worst(self) -> Row:
        row, horizon = super().worst, self.problem.horizon
        if not self.has_rewards:
            return row | {"planning_success": 0}
        if (model := model_of(self.env)) is not None:
            row["best_return"] = model.optimal_value(horizon)
        if (least := self.problem.worst_return) is None:
            least = horizon * float(self.rollouts.rewards.min(initial=0))
        return row | {"return": least}

    def scores(self, found: Abstraction) -> Row:
        row, problem = super().scores(found), self.problem
        if self.states is not None:
            exact = problem.is_exact(self.rollouts)
            row["truthful"] = int(is_truthful(found, 1 - row["accuracy"], exact=exact))
        seed, horizon = noise_seed(self.seed, CONTROL), problem.horizon
        if not self.has_rewards and found.has_memory:  # the planner is shown single observations
            return row | {"planning_success": None}
        if not self.has_rewards:
            return row | {"planning_success": planning_success(found, self.env, seed=seed)}
        with warnings.catch_warnings(action="ignore"):  # the return shows what they would say
            # A plan on the observations themselves would hide the faults of the states.
            policy = plan(self.rollouts.episodes, found, horizon=horizon, by_observation=False)
        count = max(FRESH_STEPS // horizon, FEWEST_EPISODES)
        with closing(problem.copies(count, self.seed, fresh=True)) as envs:
            return row | {"return": returns_of(envs, policy.act, horizon, seed).mean()}


def _simulated(problem: Problem, seed: int) -> Simulated:
    log = problem.log(seed)
    is_needless = log.latent_states is None and problem.score == "return"
    fresh = problem.fresh(seed, 1 if is_needless else FRESH_STEPS)
    parts = problem.shown(log), log.latent_states, problem.shown(fresh), fresh.latent_states
    return Simulated(problem, seed, *parts, log, problem.make_env(seed, fresh=True))


def _held_out(problem: Problem, seed: int) -> Instance:
    """The seed holds out a quarter of a dataset, and draws the budget from the rest."""
    episodes, states = problem.read()
    folds, rng = Folds.of(episodes), np.random.default_rng(seed)
    order = rng.permutation(folds.unit.max() + 1)[folds.unit]  # copies of an episode stay together
    is_fresh = order <= order.max() // 4
    spent = np.cumsum(np.bincount(order, (folds.end - folds.begin) * ~is_fresh))
    is_logged = ~is_fresh & (order <= np.searchsorted(spent, problem.steps or np.inf))
    if not is_logged.any():
        raise ValueError(f"the dataset {problem.name} is too small to hold out a part")
    parts: list[Any] = []
    for ends in folds.joined(is_logged), folds.joined(is_fresh):
        truth = None if states is None else replace(episodes, observations=states).stretches(*ends)
        parts += [episodes.stretches(*ends), truth and truth.observations]
    return Instance(problem, seed, *parts)
