"""The section on what the states are worth, and how well the log covers their actions."""

from typing import Any

import numpy as np

from decoders.abstraction.result import Abstraction
from decoders.report import pictures
from decoders.report.markup import Markup, bar, counted, folded, note, section, table, tag
from decoders.report.observations import show_all
from decoders.report.survey import commonest

DISCOUNT = 0.95
OPEN_STATES, MOST_ACTIONS = 20, 8
MOST_ROUNDS = 30


def rewards_and_coverage(abstraction: Abstraction) -> Markup | None:
    tried, pays = abstraction.pair_counts, bool(abstraction.reward.any())
    if not pays and abstraction.n_actions == 1:
        return None
    actions = commonest(tried.sum(axis=0), MOST_ACTIONS)
    names = show_all(abstraction.actions)
    header: list[Any] = ["State", *(("Tries of ", names[action]) for action in actions)]
    shade = np.log1p(tried) / np.log1p(tried.max())
    rows: list[list[Any]] = [
        [pictures.state_chip(state), *(_tries(tried[state, a], shade[state, a]) for a in actions)]
        for state in range(abstraction.n_states)
    ]
    order = np.flatnonzero(tried.sum(axis=1) >= 0.5)
    if pays:
        logged = tried / np.maximum(tried.sum(axis=1, keepdims=True), 1e-12)
        best = _best_policy(abstraction, logged)
        columns = (
            (logged * abstraction.reward).sum(axis=1),
            _value(abstraction, logged),
            _value(abstraction, best),
        )
        header += ["Mean reward", "Value as logged", "Best value", "Best action"]
        for column in columns:
            for row, cell in zip(rows, _with_bars(column, order), strict=True):
                row.append(cell)
        for row, action in zip(rows, best.argmax(axis=1), strict=True):
            row.append(names[action])
        order = order[np.argsort(-columns[2][order], kind="stable")]
    rows = [rows[state] for state in order]
    thin = np.count_nonzero(tried[order] < 1.5)
    return section(
        "control",
        "Rewards, values and coverage" if pays else "Coverage",
        note(
            f"Of the {counted(tried[order].size, 'pair')} of a state and an action, "
            f"{thin:,} were tried once or never",
            "; they are marked red. " if thin else ". ",
            f"Values are those of the estimated model with a discount of {DISCOUNT}, and are "
            "too hopeful where tries are few."
            if pays
            else "The log has no rewards.",
        ),
        table(header, rows[:OPEN_STATES], "control"),
        folded(
            counted(len(rows) - OPEN_STATES, "more state"),
            table(header, rows[OPEN_STATES:], "control"),
        )
        if rows[OPEN_STATES:]
        else None,
    )


def _tries(count: float, shade: float) -> Markup:
    colour = "#f6c9c2" if count < 1.5 else pictures.shade(shade / 3)
    return tag("span", f"{count:,.0f}", class_="tries", style=f"background:{colour}")


def _with_bars(values: np.ndarray, shown: np.ndarray) -> list[Any]:
    low, high = min(values[shown].min(), 0), values[shown].max()
    low = values[shown].min() if high <= 0 else low
    values = np.where(np.abs(values) > 1e-4 * np.abs(values).max(), values, 0)
    return [(bar((value - low) / ((high - low) or 1)), f"{value:.3g}") for value in values]


def _going_on(abstraction: Abstraction) -> np.ndarray:
    """The discounted chance of each next state, (S, A, S)."""
    return DISCOUNT * (1 - abstraction.termination)[..., None] * abstraction.transition


def _value(abstraction: Abstraction, policy: np.ndarray) -> np.ndarray:
    moves = np.einsum("sa,sat->st", policy, _going_on(abstraction))
    return np.linalg.solve(np.eye(len(moves)) - moves, (policy * abstraction.reward).sum(axis=1))


def _best_policy(abstraction: Abstraction, policy: np.ndarray) -> np.ndarray:
    """Policy iteration among the actions that were tried."""
    for _ in range(MOST_ROUNDS):
        q = abstraction.reward + _going_on(abstraction) @ _value(abstraction, policy)
        chosen = np.where(abstraction.pair_counts >= 0.5, q, -np.inf).argmax(axis=1)
        previous, policy = policy, np.eye(abstraction.n_actions)[chosen]
        if np.array_equal(previous, policy):
            break
    return policy
