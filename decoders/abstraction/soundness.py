"""Whether an abstraction from a file keeps the promises of its class."""

import math
from typing import Any, get_args

import numpy as np

from decoders.abstraction.result import Abstraction
from decoders.data import batches
from decoders.encoders.table import ContextTable
from decoders.verdict.result import Outcome, Verdict

TOLERANCE = 1e-3


def check_abstraction(abstraction: Abstraction) -> None:
    """Name the first part that is wrong. A checksum cannot tell, if another program wrote it."""
    states, actions = abstraction.encoder.n_states, batches.length(abstraction.actions)
    reliability, error = abstraction.episode_reliability, abstraction.expected_error
    cuts: Any
    evidence, hashes = abstraction.state_evidence, abstraction.distrusted_fingerprints
    cuts, chances = abstraction.latent_model.reward_cuts, abstraction.latent_model.reward_chances
    sound = {
        "transition": _is_distribution(abstraction.transition, (states, actions, states)),
        "start": _is_distribution(abstraction.start, (states,)),
        "reward": _is_array(abstraction.reward, (states, actions)),
        "termination": _is_array(abstraction.termination, (states, actions), 0, 1),
        "pair_counts": _is_array(abstraction.pair_counts, (states, actions), 0),
        "terminal": _is_array(abstraction.terminal, (states,))
        and abstraction.terminal.dtype == bool,
        "reward_chances": (cuts is None and chances is None)
        or (
            _is_array(cuts, (np.size(cuts),))
            and _is_distribution(chances, (states, actions, np.size(cuts) + 1))
        ),
        "distrusted_fingerprints": hashes is None or _is_array(hashes, (np.size(hashes),)),
        "action_bins": abstraction.action_bins is None or type(abstraction.action_bins) is int,
        "method": isinstance(abstraction.method, str),
        "expected_error": error is None or (_is_number(error) and 0 <= error <= 1),
        "verdict": abstraction.verdict is None or _is_verdict(abstraction.verdict),
        "state_evidence": isinstance(evidence, dict)
        and all(type(count) is int and _is_number(nats) for count, nats in evidence.items()),
        "episode_reliability": reliability is None
        or _is_array(reliability, (np.size(reliability),), 0, 1),
    }
    if isinstance(table := abstraction.encoder, ContextTable):
        size = len(table.contexts)
        sound |= {
            # Look-up is by bisection, so contexts out of order would quietly pass for unseen.
            "contexts": np.array_equal(
                table.contexts.lookup(table.contexts.values), np.arange(size)
            ),
            "posterior": _is_distribution(table.posterior, (size, states)),
            "prior": _is_distribution(table.prior, (states,)),
            "visits": _is_array(table.visits, (size,), 0),
        }
    for name, is_sound in sound.items():
        if not is_sound:
            raise ValueError(f"it has the wrong shape or impossible values in {name}")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _is_array(
    value: Any, shape: tuple[int, ...], least: float = -math.inf, most: float = math.inf
) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype == object or value.shape != shape:
        return False
    return bool(np.all(np.isfinite(value) & (value >= least) & (value <= most + TOLERANCE)))


def _is_distribution(value: Any, shape: tuple[int, ...]) -> bool:
    return _is_array(value, shape, 0, 1) and np.allclose(value.sum(axis=-1), 1, atol=TOLERANCE)


def _is_verdict(verdict: Any) -> bool:
    if not isinstance(verdict, Verdict) or not isinstance(verdict.outcome, str):
        return False
    flags = verdict.exogenous, verdict.approximate, verdict.may_have_seen
    if not all(type(flag) is bool for flag in flags):
        return False
    numbers = [verdict.abstraction, verdict.one_state, verdict.held_out, verdict.by_outcomes]
    if verdict.table is not None or verdict.exogenous or verdict.outcome == "table is better":
        numbers.append(verdict.table)  # type: ignore[arg-type]
    if verdict.visible_states is not None:
        numbers.append(verdict.visible_states)
    numbers += [verdict.episodes_left_out, verdict.lag, *(verdict.tracked_errors or ())]
    for finding in verdict.findings + verdict.passed:
        if not all(isinstance(text, str) for text in (finding.check, finding.text, finding.remedy)):
            return False
        numbers += [finding.size, finding.limit, *finding.states]
    return verdict.outcome in get_args(Outcome) and all(map(_is_number, numbers))
