"""LSVI-UCB, from Jin, Yang, Wang and Jordan, "Provably Efficient Reinforcement Learning with
Linear Function Approximation"."""

import math
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bmdp_gym.agents.online.base import OptimisticAgent
from bmdp_gym.agents.online.features import Context, Featurizer, StateFeatures
from bmdp_gym.agents.online.interaction import Interaction, ReturnRange, is_finite
from bmdp_gym.agents.online.ucbvi import OF_CEILING, OF_NOISE
from bmdp_gym.support import checks
from bmdp_gym.support.policies import check_step
from bmdp_gym.support.q_classes import Features
from decoders import StateMap

if TYPE_CHECKING:
    from bmdp_gym.agents.online.regression import StepRegression

# Relative to the squared length of the features. It is small enough not to shrink values over a
# long horizon.
RIDGE = 0.01
MAX_ENTRIES = 10**8  # of all the steps' covariance matrices together


class LSVIUCB(OptimisticAgent):
    """Least-squares value iteration with an elliptical bonus, and one regression for each step.

    An episode takes time in proportion to the distinct feature vectors met so far. A step can use
    √(10⁸ / horizon) nonzero coordinates.

    Args:
        features: `features(observation, action)` gives a vector. A state map, or its path,
            stands for `StateFeatures` of its most probable states.
        bonus: Multiplies the bonus. More explores longer.
        theory: Use Σ = I + Σ φφᵀ, the bonus d·√ln(HT/δ)·‖φ‖ in Σ⁻¹, and θ within 2√d, for
            features of length at most 1. Bonus and radius are multiplied by the range of returns.
        delta: The chance that the theory's bound fails.
        return_range: The lowest and highest return. By default the scale is learned on the way.
    """

    def __init__(
        self,
        features: Any,
        *,
        bonus: float = 1.0,
        theory: bool = False,
        delta: float = 0.05,
        return_range: ReturnRange | None = None,
    ) -> None:
        if not (callable(features) or isinstance(features, StateMap | str | os.PathLike)):
            raise ValueError(
                "features must be a function of (observation, action) or a state map, "
                f"not {type(features).__name__}"
            )
        self.features = features
        self.bonus = checks.number("bonus", bonus)
        super().__init__(theory, delta, return_range)

    def _learn(self, world: Interaction) -> "LinearPolicy":
        features: Features = self.features
        if not callable(features):
            features = StateFeatures(features, world.action_space)
        actions = range(world.first_action, world.first_action + world.n_actions)
        featurizer = Featurizer(features, actions, remember=is_finite(world.observation_space))
        learner = Learner(self, world, featurizer)
        for rows, taken, rewards in world.play(learner.see, learner.choose):
            for step, (action, reward) in enumerate(zip(taken, rewards, strict=True)):
                learner.steps[step].add(rows[step], action, reward, rows[step + 1])
            learner.replan(optimistic=True)
        return learner.pessimistic_policy()


class Estimate(NamedTuple):
    """Q(x, a) = ⟨φ, θ⟩ + of_root·√w + of_width·w, where w = φᵀ Σ⁻¹ φ."""

    theta: np.ndarray
    of_root: float
    of_width: float

    def q(self, features: np.ndarray, widths: np.ndarray) -> np.ndarray:
        # Coordinates that appeared after the fit have no data, and so a θ of 0.
        fitted = features[:, : len(self.theta)] @ self.theta
        return fitted + self.of_root * np.sqrt(np.abs(widths)) + self.of_width * widths


class Learner:
    """The state of one run."""

    def __init__(self, settings: LSVIUCB, world: Interaction, featurizer: Featurizer) -> None:
        self.settings, self.world, self.featurizer = settings, world, featurizer
        self.steps: list[StepRegression] = []  # made once the first features show their scale
        self.estimates = [Estimate(np.zeros(0), 0.0, 1.0)] * world.horizon
        self.choices = [np.zeros(0, np.int64)] * world.horizon

    def see(self, observation: Any, step: int) -> int | None:
        if step == self.world.horizon:
            return None
        context = self.featurizer(observation)
        if not self.steps:
            self.steps = self.new_regressions(context)
        return self.steps[step].row_of(context)

    def new_regressions(self, first: Context) -> "list[StepRegression]":
        from bmdp_gym.agents.online.regression import StepRegression

        squared_length = np.square(first.matrix).sum(axis=1).mean()
        ridge = 1.0 if self.settings.theory else RIDGE * (squared_length or 1.0)
        max_columns = math.isqrt(MAX_ENTRIES // self.world.horizon)
        return [StepRegression(self.world.n_actions, ridge, max_columns) for _ in self.choices]

    def choose(self, row: int, step: int) -> int:
        if row < len(self.choices[step]):
            return self.choices[step].item(row)
        regression, newest = self.steps[step], slice(-self.world.n_actions, None)
        q = self.estimates[step].q(regression.features[newest], regression.widths[newest])
        return int(self.world.rng.choice(np.flatnonzero(q == q.max())))

    def replan(self, *, optimistic: bool) -> None:
        world = self.world
        ceilings, best, floors = (
            world.ceilings(),
            world.optimistic_values(),
            world.floors().tolist(),
        )
        # An untried direction has a width near 1 / RIDGE, which must lift it to the best.
        of_width = np.maximum(OF_CEILING * ceilings, 2 * RIDGE * best).tolist()
        value = np.zeros(0)
        for step, regression in reversed(list(enumerate(self.steps))):
            theta, noise = regression.fit(value)
            if optimistic:
                estimate = self.with_bonus(theta, noise, of_width[step], regression.n_samples)
            else:
                estimate = Estimate(theta, 0.0, -RIDGE * (ceilings[step] - floors[step]))
            self.estimates[step] = estimate
            self.choices[step], value = regression.greedy(estimate, floors[step], best[step])

    def with_bonus(
        self, theta: np.ndarray, noise: float, of_width: float, samples: int
    ) -> Estimate:
        settings, world = self.settings, self.world
        if not settings.theory:
            of_noise = OF_NOISE * noise * math.sqrt(math.log(2 + samples))
            return Estimate(theta, settings.bonus * of_noise, settings.bonus * of_width)
        assert settings.return_range is not None
        span, dimension = np.ptp(settings.return_range), self.featurizer.dimension
        radius = 2 * span * math.sqrt(dimension)
        theta = theta * radius / max(radius, np.linalg.norm(theta))
        root = dimension * math.sqrt(math.log(world.horizon * world.episodes / settings.delta))
        return Estimate(theta, settings.bonus * span * root, 0.0)

    def pessimistic_policy(self) -> "LinearPolicy":
        self.replan(optimistic=False)
        steps = [
            FittedStep(regression.columns, regression.inverse, regression.ridge, estimate)
            for regression, estimate in zip(self.steps, self.estimates, strict=True)
        ]
        return LinearPolicy(self.featurizer, steps)


class FittedStep(NamedTuple):
    columns: dict[int, int]
    inverse: np.ndarray
    ridge: float
    estimate: Estimate

    def q(self, context: Context) -> np.ndarray:
        at = np.array([self.columns.get(column, -1) for column in context.columns.tolist()], int)
        features = np.zeros((len(context.matrix), len(self.inverse)))
        features[:, at[at >= 0]] = context.matrix[:, at >= 0]
        widths = (features @ self.inverse * features).sum(axis=1)
        widths += np.square(context.matrix[:, at < 0]).sum(axis=1) / self.ridge
        return self.estimate.q(features, widths)


@dataclass(frozen=True, eq=False, repr=False)
class LinearPolicy:
    featurizer: Featurizer
    steps: list[FittedStep]

    def __call__(self, observation: Any, step: int) -> int:
        check_step(step, len(self.steps))
        return self.featurizer.actions[self.steps[step].q(self.featurizer(observation)).argmax()]
