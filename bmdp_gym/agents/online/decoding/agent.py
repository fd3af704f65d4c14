"""The agent: play the optimistic plan, and plan and decode again as the data grows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bmdp_gym.agents.online.base import OnlineAgent
from bmdp_gym.agents.online.decoding.contexts import Cells, Contexts, Ids
from bmdp_gym.agents.online.decoding.values import OptimisticPlan, PooledTable, pessimistic_actions
from bmdp_gym.agents.online.experience import END, Experience, Steps, changing_with_step
from bmdp_gym.agents.online.interaction import Interaction, with_room
from bmdp_gym.agents.online.observations import Observations
from bmdp_gym.support.policies import check_step
from decoders.support.threads import one_thread

FIRST_DECODED_STEPS, DECODING_GROWTH = 50, 1.4
# A new plan is made once the tries of the average pair have grown by this share.
PLANNING_GROWTH = 0.02
REPEATING = 10  # vectors count as ids if they have been seen this often on average
# Ids are not decoded until they have been seen this often on average: it would find nothing.
FEWEST_VISITS = 1.5


class DecodingAgent(OnlineAgent):
    """Learns from raw ids, vectors or images, with optimism on the states that it decodes.

    It is told nothing about the states, and spends no episodes on decoding alone. It decodes its
    experience whenever that has grown enough, and updates its beliefs by Bayes' rule in between.
    Each context's values are shrunk towards its state's, so without structure it comes close to
    `UCBVI`. With a rare prize and long episodes, it explores well after its policy is good.
    """

    def _learn(self, world: Interaction) -> "DecodingPolicy":
        with one_thread():
            return _Run(world).learn()

    def __repr__(self) -> str:
        return "DecodingAgent()"


class Layout:
    """The rows of the table: one for each step of the `timed` contexts, then one a context."""

    def __init__(self, timed: np.ndarray, horizon: int) -> None:
        self.timed, self.n_steps = timed, horizon + 1
        self._slots = np.full(timed.max(initial=0) + 2, -1)
        self._slots[timed] = np.arange(len(timed))

    def row(self, context: Any, step: Any) -> Any:
        if not len(self.timed):
            return context
        slot, first_shared = self._slots.take(context, mode="clip"), len(self.timed) * self.n_steps
        return np.where(slot >= 0, slot * self.n_steps + step, first_shared + context)

    def table(self, steps: Steps, beliefs: np.ndarray, n_actions: int) -> PooledTable:
        following = np.where(steps.following == END, END, self.row(steps.following, steps.step + 1))
        steps = steps._replace(context=self.row(steps.context, steps.step), following=following)
        timed = beliefs[self.timed].repeat(self.n_steps, axis=0)
        return PooledTable(steps, np.concatenate([timed, beliefs]), n_actions)


@dataclass(frozen=True, eq=False, repr=False)
class DecodingPolicy:
    contexts: Contexts
    layout: Layout
    actions: np.ndarray
    first_action: int

    def __call__(self, observation: Any, step: int) -> int:
        check_step(step, len(self.actions))
        row = self.layout.row(self.contexts.of_observation(observation), step)
        return self.first_action + int(self.actions[step, row])


class _Run:
    """The state of one call to `learn`."""

    plan: OptimisticPlan
    tries: np.ndarray  # of each row and action, up to the present step
    until_planning: float  # how much more must be learned before the next plan

    def __init__(self, world: Interaction) -> None:
        self.world, self.experience = world, Experience()
        self.memory = Observations(world.observation_space)
        self.seed = int(world.rng.integers(2**31))
        self.contexts: Contexts = Ids(self.memory)
        self.layout = Layout(np.zeros(0, np.int64), world.horizon)
        self.next_decoding = float(FIRST_DECODED_STEPS)
        self._replan()

    def learn(self) -> DecodingPolicy:
        for trajectory in self.world.play(self._see, self._choose):
            self.experience.add(trajectory)
            if is_due := len(self.experience) >= self.next_decoding:
                self.next_decoding = DECODING_GROWTH * len(self.experience)
                self._decode()
            if is_due or self.until_planning <= 0:
                self._replan()
        actions = pessimistic_actions(self._table(), self.world)
        self.memory.forget_vectors()
        return DecodingPolicy(self.contexts, self.layout, actions, self.world.first_action)

    def _see(self, observation: Any, step: int) -> int:
        number = self.memory.number(observation, remember=True)
        self.contexts.of_number(number)
        return number

    def _choose(self, number: int, step: int) -> int:
        context = self.contexts.of_number(number)
        row = planned = int(self.layout.row(context, step))
        if row >= self.plan.n_contexts:
            planned = int(self.layout.row(self.contexts.stand_in(context), step))
        self.tries = with_room(self.tries, row + 1)
        q = self.plan.q(planned, step, self.tries[row])
        action = self.world.one_of((q == q.max()).nonzero()[0])
        self.tries[row, action] += 1
        self.until_planning -= 1 / self.tries.item(row, action)
        return action

    def _decode(self) -> None:
        memory, steps, n_actions = self.memory, self.experience.steps, self.world.n_actions
        visits = (len(steps.step) + len(self.world.returns)) / len(memory)
        if memory.has_ids or visits >= REPEATING:
            self.contexts = Ids(memory)
            if visits >= FEWEST_VISITS:
                self.contexts.decode(steps, n_actions, self.seed)
        else:
            self.contexts = Cells(memory, steps, n_actions, self.seed)
        timed = changing_with_step(self.contexts.relabel(steps), self.world.horizon)
        self.layout = Layout(timed, self.world.horizon)

    def _table(self) -> PooledTable:
        steps = self.contexts.relabel(self.experience.steps)
        return self.layout.table(steps, self.contexts.beliefs(steps), self.world.n_actions)

    def _replan(self) -> None:
        table = self._table()
        self.plan, self.tries = OptimisticPlan(table, self.world), table.tries.copy()
        self.until_planning = PLANNING_GROWTH * np.count_nonzero(table.tries)
