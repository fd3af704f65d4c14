"""The verdict's scores for a state map that brings none of its own."""

from dataclasses import replace
from typing import Any

import numpy as np

from decoders.abstraction.diagnostics.gains import joint, sharing
from decoders.abstraction.diagnostics.steps import Contexts, Steps
from decoders.abstraction.verdict import Verdict

STRENGTHS = 10.0 ** np.arange(-2, 5)
# With this many transitions a context, or in all, finding nothing is not for a lack of data.
AMPLE_VISITS, AMPLE_STEPS = 25, 1_000


def judge(fitted: Steps | None, held_out: Steps, contexts: Contexts | None) -> Verdict:
    """Score each held-out step by tables of all the other steps. The map saw only `fitted`."""
    steps = held_out if fitted is None else _joined(fitted, held_out)
    scored = slice(len(steps) - len(held_out), None)
    once = np.ones(len(held_out))
    if not len(held_out):
        return Verdict.judge(once, once, None, once, ample=False)

    def left_out(target: np.ndarray, given: np.ndarray, base: np.ndarray) -> np.ndarray:
        """Log-probabilities under the table that is best smoothed towards `base`."""
        hits, tries = sharing(given, target)[scored] - 1, sharing(given)[scored] - 1
        tables = (np.log((hits + prior * base) / (tries + prior)) for prior in STRENGTHS)
        return max(tables, key=np.sum)

    def lift(target: np.ndarray, blind: np.ndarray) -> np.ndarray:
        overall = (sharing(target)[scored] - 0.5) / len(steps)
        base = left_out(target, blind, overall)
        return left_out(target, steps.pair, np.exp(base)) - base

    gained = lift(steps.next_state, np.zeros_like(steps.state))
    one_state, table, enough = np.zeros(len(once)), None, AMPLE_STEPS
    if contexts is not None and steps.context is not None and steps.next_context is not None:
        frequency = (contexts.visits[steps.next_context[scored]] - 0.5) / contexts.visits.sum()
        one_state = np.log(frequency)
        table = left_out(steps.next_context, joint(steps.context, steps.action), frequency)
        enough = max(AMPLE_VISITS * len(np.unique(steps.context)), enough)
    verdict = Verdict.judge(one_state + gained, one_state, table, once, ample=len(steps) >= enough)
    if verdict.outcome in ("no structure", "too little data"):
        paid = lift(steps.outcome, steps.action)
        if Verdict.judge(paid, 0 * paid, None, once, ample=True).helps:
            return replace(verdict, outcome="helps", by_outcomes=True)
    return verdict


def _joined(first: Steps, second: Steps) -> Steps:
    names = ["state", "action", "next_state", "reward", "ended"]
    names += [] if first.context is None else ["context", "next_context"]
    columns: dict[str, Any] = {
        n: np.concatenate([getattr(first, n), getattr(second, n)]) for n in names
    }
    return Steps(**columns)
