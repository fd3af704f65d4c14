"""The explorer: cover the levels, then settle on the best policy, and stop when sure."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmdp_gym.agents.online.base import OnlineAgent
from bmdp_gym.agents.online.experience import Experience
from bmdp_gym.agents.online.explorer.labelling import Labeller, Labelling
from bmdp_gym.agents.online.explorer.model import Model, levels_are_alike
from bmdp_gym.agents.online.interaction import Interaction
from bmdp_gym.agents.online.observations import SKETCH_WIDTH, WIDEST, Observations
from bmdp_gym.support import checks
from bmdp_gym.support.policies import check_step
from decoders.support.limits import MAX_STATES
from decoders.support.threads import one_thread

# Episodes between two plans: this many, or a share of all so far once that is more.
BATCH, COVERING_SHARE, SETTLING_SHARE = 16, 0.004, 0.05
ROWS_PER_COORDINATE, RANDOM_SHARE = 15, 0.25  # before the first plan
# Each action is tried this often in each state. The number doubles up to the last for levels that
# may lead to states not yet seen.
FIRST_TRIES, LAST_TRIES = 3, 24
# Where only `max_states` suggests that a state is missing, the search for it ends when the
# episodes have grown by this factor since the explorer was first sure.
SEARCH_GROWTH = 1.6
# Pairs are sought as long as an episode is expected to find this many.
WORTH_SEEKING = 0.03
N_DRAWS = 8
# The explorer is sure when it expects to lose less than this share of its policy's return.
TOLERANCE = 0.01


class Explorer(OnlineAgent):
    """Learns where random play gets nowhere, from ids, vectors or images.

    It decodes the states that it has reached, plans its way to them, tries their actions, and so
    reaches the next level. It then follows the best plans of models drawn around its estimate, and
    stops once they put its expected loss under 1%. A rare outcome can therefore stay unknown.

    Vectors are clustered level by level. States must form clouds at least 5.7 deviations of the
    noise apart, or else `decode` must find them. Those of the standard lock lie 14 apart, so it is
    an easy case. Published methods such as BRIEE (Zhang et al., "Efficient Reinforcement Learning
    in Block MDPs: A Model-free Representation Learning Approach") are more general and stop by
    other rules, so their numbers of episodes compare only loosely.

    Args:
        max_states: The most states that there can be after any one number of steps.
    """

    def __init__(self, max_states: int) -> None:
        self.max_states = checks.whole_number("max_states", max_states, most=MAX_STATES)

    def _learn(self, world: Interaction) -> "ExploredPolicy":
        with one_thread():
            return _Run(world, self.max_states).learn()

    def __repr__(self) -> str:
        return f"Explorer(max_states={self.max_states})"


@dataclass(frozen=True, eq=False, repr=False)
class ExploredPolicy:
    """For each level, the action of each state, and last the one for an id never seen."""

    seen: Observations
    labeller: Labeller
    actions: list[list[int]]

    def __call__(self, observation: Any, step: int) -> int:
        check_step(step, len(self.actions))
        seen = self.seen
        item: Any = (
            seen.number(observation, remember=False) if seen.has_ids else seen.vector(observation)
        )
        return self.actions[step][self.labeller.label(item, step)]


class _Run:
    """The state of one call to `learn`."""

    def __init__(self, world: Interaction, max_states: int) -> None:
        self.world, self.max_states, self.pooled = world, max_states, False
        self.history, self.seen = Experience(), Observations(world.observation_space)
        self.labelling = Labelling(world, self.history, self.seen, max_states)

    def learn(self) -> ExploredPolicy:
        history = self.history
        self._learn_the_noise()
        # The first number is for levels that lose states, the second for those that only have room.
        tries = searching_tries = FIRST_TRIES
        covered_at, was_sure, search_ends = 0, False, math.inf
        while self.world.has_budget:
            model = self._model(refit=was_sure)
            is_searching = history.n_episodes < search_ends
            if self._cover(model, tries, searching_tries if is_searching else FIRST_TRIES):
                covered_at, was_sure = history.n_episodes, False
                continue
            if tries < LAST_TRIES and any(map(self._loses_states, range(self.world.horizon - 1))):
                tries *= 2
                continue
            plans, is_sure = self._weigh_plans(model)
            if is_sure or history.n_episodes > 2 * covered_at + 4 * BATCH:
                if tries < LAST_TRIES:
                    tries *= 2
                    continue
                if is_sure:
                    search_ends = min(search_ends, SEARCH_GROWTH * history.n_episodes)
                if is_searching and searching_tries < LAST_TRIES:
                    searching_tries *= 2
                    continue
            has_room = self.labelling.widest < self.max_states
            is_sure = is_sure and self.labelling.is_trusted and not (has_room and is_searching)
            if is_sure and was_sure:  # twice, the second time with the labels learned afresh
                return self._policy(model)
            was_sure = is_sure
            for q in plans:
                self._follow(q, self._batch(SETTLING_SHARE) // len(plans))
        return self._policy(self._model(refit=True))

    def _learn_the_noise(self) -> None:
        """Play at random until there are enough vectors for their covariance."""
        history, width = self.history, self.seen.width
        rows = ROWS_PER_COORDINATE * (width if width <= WIDEST else SKETCH_WIDTH)
        most = RANDOM_SHARE * self.world.episodes
        while len(history) + history.n_episodes <= rows and history.n_episodes < most:
            self._play(BATCH, lambda label, level: self.world.one_of())

    def _model(self, *, refit: bool) -> Model:
        self.labelling.update(refit=refit)
        if self.pooled or self.labelling.refitted_at == self.history.n_episodes:
            self.pooled = levels_are_alike(self.labelling)
        return Model.of(self.labelling, self.world.n_actions, pooled=self.pooled)

    def _cover(self, model: Model, tries: int, searching_tries: int) -> bool:
        """Play a batch that seeks out the pairs with too few tries, if any are within reach."""
        wanted_of = {
            table: self._tries_wanted(level, tries, searching_tries) - table.tries
            for level, table in enumerate(model.tables)
        }
        wanted = [wanted_of[table] for table in model.tables]
        q, expected_finds = model.induct(model.seeking(wanted))
        if expected_finds < WORTH_SEEKING:
            return False
        shortfalls = {table: array.tolist() for table, array in wanted_of.items()}
        ways = [values >= values.max(axis=1, keepdims=True) - 1e-9 for values in q]

        def choose(label: int, level: int) -> int:
            if label < 0:
                return self.world.one_of()
            shortfall = shortfalls[model.tables[level]][label]
            if (most := max(shortfall)) > 0:
                action = self.world.one_of(
                    [k for k, missing in enumerate(shortfall) if missing == most]
                )
                shortfall[action] -= 1
                return action
            return self.world.one_of(ways[level][label].nonzero()[0])

        self._play(self._batch(SETTLING_SHARE if self.pooled else COVERING_SHARE), choose)
        return True

    def _tries_wanted(self, level: int, tries: int, searching_tries: int) -> int:
        """More where the next level is the last, whose rewards may be rare, or has lost a state."""
        if self.pooled or level + 1 == self.world.horizon or self._loses_states(level):
            return tries
        is_full = self.labelling.labeller.n_labels(level + 1) >= self.max_states
        return FIRST_TRIES if is_full else searching_tries

    def _loses_states(self, level: int) -> bool:
        return self.labelling.labeller.n_labels(level + 1) < self.labelling.labeller.n_labels(level)

    def _weigh_plans(self, model: Model) -> tuple[list[list[np.ndarray]], bool]:
        """The best plans for some plausible truths, and whether the policy does as well in them."""
        actions = [values.argmax(axis=1) for values in model.induct(model.pessimistic)[0]]
        plans, best, own = [], np.zeros(N_DRAWS), np.zeros(N_DRAWS)
        for draw in range(N_DRAWS):
            truth = model.plausible(self.world.rng)
            q, best[draw] = model.induct(truth)
            own[draw] = model.induct(truth, actions)[1]
            plans.append(q)
        # A return of nothing is no reason to stop looking.
        return plans, bool(np.mean(best - own) < TOLERANCE * abs(own.mean()))

    def _follow(self, q: list[np.ndarray], count: int) -> None:
        ways = [values >= values.max(axis=1, keepdims=True) for values in q]

        def choose(label: int, level: int) -> int:
            return (
                self.world.one_of()
                if label < 0
                else self.world.one_of(ways[level][label].nonzero()[0])
            )

        self._play(count, choose)

    def _play(self, count: int, choose: Callable[[int, int], int]) -> None:
        label, seen = self.labelling.labeller.label, self.seen
        for trajectory in self.world.play(
            lambda observation, level: seen.number(observation, remember=True),
            lambda number, level: choose(int(label(self.labelling.items(number), level)), level),
            count,
        ):
            self.history.add(trajectory)

    def _policy(self, model: Model) -> ExploredPolicy:
        actions = []
        for table, q in zip(model.tables, model.induct(model.pessimistic)[0], strict=True):
            best = np.append(q.argmax(axis=1), (table.tries.sum(axis=1) @ q).argmax())
            best[:-1][~table.tries.any(axis=1)] = best[-1]
            actions.append((best + self.world.first_action).tolist())
        self.seen.forget_vectors()
        return ExploredPolicy(self.seen, self.labelling.labeller, actions)

    def _batch(self, share: float) -> int:
        return max(BATCH, int(share * self.history.n_episodes))
