"""Make chosen contexts look like members of another state."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from bmdp_gym.corruption.adversaries.likelihood import CONVINCING, Likelihood, margins
from bmdp_gym.corruption.adversaries.scene import Scene, positions_of


def rewire(scene: Scene, allowance: int, rng: np.random.Generator) -> np.ndarray:
    """Pairs of contexts from two states trade their most telling visits, until each passes for
    a member of the other's state. No context is seen more or less often than before."""
    contexts = scene.contexts.copy()
    likelihood = Likelihood.fit(scene, scene.states[contexts])
    scores = likelihood.of_contexts(contexts, len(scene.states))
    visits = positions_of(contexts)

    def most_telling(context: int, other: int) -> tuple[np.ndarray, np.ndarray]:
        rows = rng.permutation(visits[context])
        own, others = (likelihood.of_rows(rows, scene.states[x]) for x in (context, other))
        order = np.argsort(others - own, kind="stable")
        return rows[order], (own - others)[order]

    needed, spare = [], []
    trades_left = allowance // 2
    for first, second in weakest_pairs(scene, scores):
        (rows, leads), (other_rows, other_leads) = map(
            most_telling, (first, second), (second, first)
        )
        count = min(len(rows), len(other_rows))
        trades = np.column_stack([rows[:count], other_rows[:count]])
        shift = np.cumsum(leads[:count] + other_leads[:count])
        enough = shift >= max(leads.sum(), other_leads.sum()) + CONVINCING
        count = enough.argmax() + 1 if enough.any() else count
        needed.append(trades[:count])
        spare.append(trades[count:])
        trades_left -= count
        if trades_left <= 0:
            break
    # What is left of the budget makes the disguises complete.
    trades = np.concatenate([np.empty((0, 2), int), *needed, *spare])[: allowance // 2]
    contexts[trades] = contexts[trades[:, ::-1]]
    return contexts


def weakest_pairs(scene: Scene, scores: np.ndarray) -> Iterator[tuple[int, int]]:
    """Contexts from the least certain on, each with the least certain of the state most like it."""
    _, margin = margins(scene, scores)
    order = scene.weakest(margin).tolist()
    waiting: dict[int, deque[int]] = {state: deque() for state in scene.members}
    for context in order:
        waiting[scene.states[context]].append(context)
    for context in order:
        own = waiting[scene.states[context]]
        if not own or own[0] != context:
            continue  # it is already the partner of a weaker one
        others = [state for state, queue in waiting.items() if queue and queue is not own]
        if not others:
            return
        yield own.popleft(), waiting[others[scores[context, others].argmax()]].popleft()
