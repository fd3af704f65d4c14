"""The one held-out score: how well the states predict steps, beside one state and a full table.

Each step is predicted by tables of the steps in the other folds.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from decoders.data import batches
from decoders.data.counts import Counts
from decoders.data.episodes import UNKNOWN
from decoders.data.holding_out import N_FOLDS
from decoders.data.log import Log
from decoders.encoders.base import Encoder
from decoders.encoders.classifier import VectorClassifier
from decoders.model.evidence import shrunk
from decoders.model.tallies import tally
from decoders.support.chunking import chunks
from decoders.verdict.gains import joint, sharing
from decoders.verdict.result import Outcome, Verdict
from decoders.verdict.steps import Steps

# A difference counts when it is this many standard errors from zero, and this many nats a step.
SIGNIFICANCE, LEAST_GAIN = 2.5, 1e-3
# With fewer held-out transitions than this, the standard errors mean little.
FEWEST_HELD_OUT = 30
MOST_HELD_OUT, MOST_BELIEFS = 40_000, 2_000_000
# With this many steps a context or a coordinate, and in all, finding nothing is a result.
AMPLE_EACH, AMPLE = 25, 1_000
# Each table takes the best of these smoothings. The full one also has Pitman–Yor discounts.
STRENGTHS, DISCOUNTS = 10.0 ** np.arange(-2, 5), (0.0, 0.5, 0.75, 0.9)
# The full table must gain this share more than the states do.
TOLERANCE = 0.01


def score(
    log: Log,
    encoder: Encoder,
    steps: Steps,
    flows: np.ndarray | None = None,
    n_folds: int = N_FOLDS,
    with_table: bool = True,
) -> Verdict:
    """The verdict before any check.

    Args:
        log, encoder, steps: The data, the answer, and a sample of the one under the other.
        flows: If the encoder is a posterior that rests on these very steps, the (S, A, S) counts
            of its model. Each step's pull on the beliefs is then taken out before it is scored.
        n_folds: How many folds are scored. An encoder that learned from the others needs fewer.
        with_table: Whether a full table is a rival, where observations repeat.
    """
    held = np.flatnonzero(steps.fold < n_folds)
    most = min(MOST_HELD_OUT, MOST_BELIEFS // steps.n_states)
    held = np.sort(np.random.default_rng(0).permutation(held)[:most])
    tested = steps.select(held)
    is_move = tested.after != UNKNOWN
    before, after = steps.items.beliefs(tested.now), steps.items.emitted(tested.moves.after)
    if flows is not None and len(held):
        _leave_out(before, after, steps, tested, flows)

    gain = one_state = np.zeros(len(after))
    table, outcome = None, _nothing(log, steps)
    if len(after):
        moves, size = steps.moves, encoder.n_states
        share = steps.items.share
        if steps.items.context is not None:
            frequency, share = _arrivals(log.counts, encoder, tested.moves, after)
            one_state = np.log(frequency)
            if with_table:
                table = _table(log.counts, moves, held[is_move], steps, frequency)
        reached = steps.items.symbol[moves.after]
        usual = (np.bincount(reached, minlength=size) + 0.5) / (len(moves) + 0.5 * size)
        weights = after / np.maximum(share, 1e-12)
        if steps.n_states > 1:
            gain = _predicted(moves, reached, usual[None], tested.moves, before[is_move], weights)
    by_outcomes = False
    if (
        table is not None
        and beats(table, one_state)
        and beats(table - one_state, (1 + TOLERANCE) * gain)
    ):
        outcome = "table is better"
    elif beats(gain, 0 * gain) or (
        by_outcomes := beats(paid := _outcome_gains(steps, tested, before), 0 * paid)
    ):
        outcome = "helps"
    elif len(held) < FEWEST_HELD_OUT:
        outcome = "too little data"

    def mean(scores: np.ndarray) -> float:
        return float(scores.sum() / max(len(scores), 1))

    found = Verdict(outcome, mean(one_state + gain), mean(one_state), None, len(held), by_outcomes)
    return found if table is None else replace(found, table=mean(table))


def score_of(log: Log, encoder: Encoder, flows: np.ndarray | None = None) -> Verdict:
    """The `score` of an encoder that a built-in method fitted to this log, to choose by."""
    return score(log, encoder, Steps.of(log, encoder), flows, folds_to_score(encoder))


def folds_to_score(encoder: Encoder) -> int:
    """One for a classifier of ours, which learns from all folds but the first. Otherwise all."""
    return 1 if isinstance(getattr(encoder, "base", encoder), VectorClassifier) else N_FOLDS


def beats(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether one set of the steps' log-likelihoods is clearly higher than another."""
    if len(lead := first - second) < FEWEST_HELD_OUT:
        return False
    return bool(lead.mean() > max(SIGNIFICANCE * lead.std() / np.sqrt(len(lead)), LEAST_GAIN))


def _nothing(log: Log, steps: Steps) -> Outcome:
    width = sum(part[:1].size for part in batches.leaves(log.observations))
    needed = max(
        AMPLE_EACH * (width if steps.items.context is None else log.counts.n_contexts), AMPLE
    )
    return "no structure" if log.n_steps >= needed else "too little data"


def _predicted(
    steps: Steps,
    target: np.ndarray,
    usual: np.ndarray,
    tested: Steps,
    beliefs: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """ln Σ belief(s) · p(k | s, a) · weight(k) for each tested step, at the best smoothing.

    Args:
        steps, target: What the table p is counted from, apart from each tested step's own fold.
        usual: What its rows are shrunk towards, as (1, K) or (A, K).
        beliefs, weights: (tested, S) and (tested, K).
    """
    n_actions, size = steps.n_actions, weights.shape[1]
    shape = steps.n_states * n_actions, size
    pair = steps.state * n_actions + steps.action
    by_chance = (weights * usual[tested.action % len(usual)]).sum(axis=1)
    chances = np.empty((len(STRENGTHS), len(tested)))
    for fold in np.unique(tested.fold):
        others, rows = steps.fold != fold, np.flatnonzero(tested.fold == fold)
        counts = csr_array((np.ones(others.sum()), (pair[others], target[others])), shape)
        row, state = np.nonzero(beliefs[rows] > 1e-4 / steps.n_states)
        own = state * n_actions + tested.action[rows[row]]
        seen = counts[own].tocoo()
        hits = np.bincount(seen.row, seen.data * weights[rows[row[seen.row]], seen.col], len(own))
        belief, tries = beliefs[rows[row], state], counts.sum(axis=1)[own]
        for scores, strength in zip(chances, STRENGTHS, strict=True):
            smoothed = (hits + strength * by_chance[rows[row]]) / (tries + strength)
            scores[rows] = np.bincount(row, belief * smoothed, len(rows))
    return max(np.log(chances + 1e-300), key=np.sum)


def _outcome_gains(steps: Steps, tested: Steps, beliefs: np.ndarray) -> np.ndarray:
    """What the state adds to the action in predicting each tested step's reward and ending."""
    if not len(tested) or not np.ptp(steps.outcome):
        return np.zeros(0)
    size = steps.outcome.max() + 1
    usual = shrunk(
        tally((steps.n_actions, size), steps.action, steps.outcome), np.ones(size) / size, 1
    )
    weights = np.eye(size)[tested.outcome] / usual[tested.action]
    return _predicted(steps, steps.outcome, usual, tested, beliefs, weights)


def _leave_out(
    before: np.ndarray, after: np.ndarray, steps: Steps, tested: Steps, flows: np.ndarray
) -> None:
    """Divide the beliefs at both ends of each step by what that step said for each state."""
    shape = steps.n_states, steps.n_actions, steps.outcome.max() + 1
    outcomes = tally(shape, steps.state, steps.action, steps.outcome)
    paying = shrunk(outcomes, shrunk(outcomes.sum(axis=0), np.array(1 / shape[2]), 1), 1)
    arrivals = shrunk(flows.sum(axis=(0, 1)), np.array(1 / len(flows)), 1)
    affinity = shrunk(flows, arrivals, 0.1) / arrivals
    moves = np.flatnonzero(tested.after != UNKNOWN)
    for action in np.unique(tested.action[moves]):
        rows = np.flatnonzero(tested.action[moves] == action)
        source, target, factor = before[moves[rows]], after[rows], affinity[:, action]
        for _ in range(3):  # each end was pulled by what the other believed without the step
            target = _normalised(after[rows] / (source @ factor))
            source = _normalised(before[moves[rows]] / (target @ factor.T))
        before[moves[rows]], after[rows] = source, target
    before[:] = _normalised(before / paying[:, tested.action, tested.outcome].T)


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=1, keepdims=True)


def _arrivals(
    counts: Counts, encoder: Encoder, tested: Steps, after: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Among the other steps' arrivals, the share of each tested one's context and of each state."""
    assert tested.items.context is not None
    arrivals = counts.arrivals + 0.5 * (counts.arrivals > 0)
    by_state, total = np.zeros(encoder.n_states), arrivals.sum() - 1
    for rows in chunks(len(arrivals), encoder.n_states):
        by_state += arrivals[rows] @ encoder.predict_proba(
            batches.take(counts.contexts.values, rows)
        )
    frequency = (arrivals[tested.items.context[tested.after]] - 1) / total
    return frequency, np.maximum(by_state - after, 0.5) / total


def _table(
    counts: Counts, moves: Steps, tested: np.ndarray, steps: Steps, usual: np.ndarray
) -> np.ndarray:
    """The log-probability of some steps under the log's full table, less their own folds."""
    context = steps.items.context
    assert context is not None
    sources, source = np.unique(context[moves.now], return_inverse=True)
    edges, target = counts.edges.of(sources), context[moves.after]
    pair, pairs = (
        source * counts.n_actions + moves.action,
        edges.owner * np.int64(counts.n_actions) + edges.action,
    )
    edge = np.searchsorted(
        pairs * counts.n_contexts + edges.neighbour, pair * counts.n_contexts + target
    )
    in_fold, together = joint(pair, moves.fold), sharing(edge, moves.fold)
    hits = edges.weight[edge] - together
    tries = np.bincount(pairs, edges.weight)[pair] - np.bincount(in_fold)[in_fold]
    successors = np.bincount(pairs)[pair] - np.bincount(in_fold, (hits == 0) / together)[in_fold]
    rows = (np.cumsum(steps.after != UNKNOWN) - 1)[tested]
    hits, tries, successors = hits[rows], tries[rows], successors[rows].clip(0)

    def smoothed(discount: float, strength: float) -> np.ndarray:
        spread = strength + discount * successors
        return np.log((hits - discount * (hits > 0) + spread * usual) / (tries + strength))

    return max((smoothed(d, strength) for d in DISCOUNTS for strength in STRENGTHS), key=np.sum)
