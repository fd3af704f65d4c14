"""The sections on transitions: between contexts, and between states."""

from typing import Any

import numpy as np

from decoders.abstraction.result import Abstraction
from decoders.data import batches
from decoders.report import pictures
from decoders.report.markup import Markup, counted, folded, note, section, tag
from decoders.report.matrices import Axis
from decoders.report.observations import show_all
from decoders.report.survey import Survey, commonest

COUNT_PANELS = 4
PIXELS = 480
MOST_BINS = 120
OPEN_ACTIONS = 8
NUMBERED_STATES = 20  # with more, a matrix is a picture rather than a table
MOST_NUMBERS, MOST_PIXELS = 20_000, 3_000_000  # of all the matrices together


def count_matrices(survey: Survey) -> Markup | None:
    if not len(survey.count):  # as in a bandit's log
        return None
    # Actions are drawn apart, since their sum can look like noise when each of them does not.
    totals = np.bincount(survey.action, survey.count)
    n_used = int(np.count_nonzero(totals))
    panels: list[tuple[Any, Any]] = []
    if not 1 < n_used <= COUNT_PANELS:
        panels.append(("All actions" if n_used > 1 else "All transitions", slice(None)))
    if n_used > 1:
        chosen = commonest(totals, min(n_used, COUNT_PANELS - len(panels)))
        names = show_all(batches.take(survey.actions, chosen))
        for action, name in zip(chosen, names, strict=True):
            panels.append((("Action ", name), survey.action == action))

    figures = [_before_and_after(survey, caption, edges) for caption, edges in panels]
    return section(
        "counts",
        "Counts, before and after sorting by state",
        note(
            f"Rows are the {survey.noun} before a step, and columns the one after it; darker "
            "means more transitions. Even blocks after sorting are what a block MDP looks like, "
            "though sorting makes faint ones out of noise too: the verdict tells them apart. ",
            f"The pictures show {counted(len(survey.count), 'step')}."
            if survey.is_sample
            else "Each context is as wide as its share of the visits.",
            f" Only the commonest of the {n_used:,} actions have their own pictures."
            if n_used > COUNT_PANELS
            else None,
        ),
        tag("div", figures, class_="pairs"),
    )


def _before_and_after(survey: Survey, caption: Any, edges: Any) -> Markup:
    source, target, count = survey.source[edges], survey.target[edges], survey.count[edges]
    bins = MOST_BINS
    if len(survey.state) > MOST_BINS:  # pool until a cell holds several transitions
        bins = int(np.clip(np.sqrt(count.sum() / 6), 12, MOST_BINS))
    given = Axis.sorted_by(np.zeros_like(survey.state), survey.visits, bins, PIXELS)
    by_state = Axis.sorted_by(survey.state, survey.visits, bins, PIXELS)

    def picture(axis: Axis, order: str) -> Markup:
        density = axis.density(source, target, count)
        # The floor keeps noise around the mean density, which is 1, from looking like a pattern.
        darkest = max(np.quantile(density[density > 0], 0.95) if density.any() else 0, 3)
        image = pictures.heatmap(density / darkest, f"counts, {order}", survey.state[axis.shown])
        return tag("div", image, tag("small", order))

    pair = picture(given, "unsorted"), picture(by_state, "sorted by state")
    return tag("figure", tag("figcaption", caption), tag("div", pair, class_="pair"))


def latent_transitions(abstraction: Abstraction) -> Markup:
    n_states, n_actions = abstraction.n_states, abstraction.n_actions
    numbered = n_states <= NUMBERED_STATES and n_actions * n_states**2 <= MOST_NUMBERS
    steps = abstraction.pair_counts.sum(axis=0)
    chosen = commonest(steps, MOST_PIXELS // n_states**2)
    chosen = chosen if len(chosen) <= OPEN_ACTIONS else chosen[np.argsort(-steps[chosen])]
    figures = []
    names = show_all(batches.take(abstraction.actions, chosen))
    for action, name in zip(chosen, names, strict=True):
        caption = ("Action ", name, " ") if n_actions > 1 else None
        amount = tag("small", counted(round(steps[action]), "step"))
        matrix = (_matrix_of_numbers if numbered else _matrix_of_shades)(abstraction, action)
        figures.append(tag("figure", tag("figcaption", caption, amount), matrix))

    rest, n_left_out = figures[OPEN_ACTIONS:], n_actions - len(chosen)
    return section(
        "transitions",
        "Transitions between states",
        note(
            "The estimated probability of going from the state of a row to that of a column. "
            "A row is blank where the data has no such step.",
            " Distrusted episodes are left out." if len(abstraction.distrusted_episodes) else None,
            " A dot is below 0.005." if numbered else " States run in order from the top left.",
            f" The {n_left_out:,} rarest actions are left out." if n_left_out else None,
        ),
        tag("div", figures[:OPEN_ACTIONS], class_="matrices"),
        folded(counted(len(rest), "more action"), tag("div", rest, class_="matrices"))
        if rest
        else None,
    )


def _was_tried(abstraction: Abstraction, action: int) -> np.ndarray:
    return abstraction.pair_counts[:, action] >= 0.5


def _matrix_of_numbers(abstraction: Abstraction, action: int) -> Markup:
    def cell(probability: float) -> Markup:
        ink = "#fff" if probability > 0.55 else "inherit"
        style = f"background:{pictures.shade(probability)};color:{ink}"
        return tag("td", f"{probability:.2f}" if probability >= 0.005 else "·", style=style)

    # Soft labels leak traces of each reward into other states, which would print as 1e-12.
    largest, rewards = np.abs(abstraction.reward).max(), abstraction.reward[:, action]
    rewards = np.where(np.abs(rewards) > 1e-4 * largest, rewards, 0)
    pays, tried = largest > 0, _was_tried(abstraction, action)
    chips = [tag("th", pictures.state_chip(state)) for state in range(abstraction.n_states)]
    rows = [tag("tr", tag("td"), chips, tag("th", "reward") if pays else None)]
    for state, chip in enumerate(chips):
        reward = tag("td", f"{rewards[state]:.3g}") if pays else None
        cells = map(cell, abstraction.transition[state, action]), reward
        rows.append(tag("tr", chip, cells if tried[state] else None))
    return tag("div", tag("table", rows, class_="matrix"), class_="scroll")


def _matrix_of_shades(abstraction: Abstraction, action: int) -> Markup:
    matrix = abstraction.transition[:, action] * _was_tried(abstraction, action)[:, None]
    states = np.arange(len(matrix)).repeat(max(120 // len(matrix), 1))
    scaled = np.sqrt(matrix / (matrix.max() or 1))[np.ix_(states, states)]
    return pictures.heatmap(scaled, "transition probabilities", states)
