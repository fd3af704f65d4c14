"""The section that shows a few episodes as strips of states, with their confidence and rewards."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from decoders.abstraction.result import Abstraction
from decoders.data.counts import Counts
from decoders.data.episodes import UNKNOWN, Episodes
from decoders.report.markup import Markup, counted, note, percent, section, tag
from decoders.report.observations import show_all
from decoders.report.pictures import state_colour
from decoders.report.timing import Groups, group_colour, group_name

N_STRIPS = 5
# A strip is long enough for several stays in a state or a group, within these numbers of steps.
STAYS, FEWEST_STEPS, MOST_STEPS = 10, 100, 500
WIDTH, LETTER = 1_000, 8  # pixels: the least width of a strip, and that of a digit
STATE_HEIGHT, GROUP_HEIGHT, REWARD_HEIGHT = 36, 15, 24


class Strip(NamedTuple):
    """Consecutive positions of one run. `state` is UNKNOWN where no observation was logged."""

    step: np.ndarray
    state: np.ndarray
    confidence: np.ndarray
    reward: np.ndarray


def strips(
    abstraction: Abstraction, data: Episodes | Counts, groups: Groups | None
) -> Markup | None:
    """None without steps in order, or without the actions by which the states move."""
    if isinstance(data, Counts) or data.lengths.max() < 2:
        return None
    if data.actions is None and abstraction.n_actions > 1:
        return None
    returns = _returns(data)
    runs = np.argsort(returns, kind="stable")
    runs = runs[data.lengths[runs] >= 2]
    runs = runs[np.linspace(0, len(runs) - 1, min(len(runs), N_STRIPS)).round().astype(int)]
    # Where episodes are few, each goes on through several strips.
    size, longest = _strip_length(abstraction, groups), int(data.lengths[runs].max())
    size = longest + 1 if longest <= size else size
    lengths = np.minimum(data.lengths[runs], size * (N_STRIPS // len(runs)) - 1)
    begins = data.first_rows[runs, None]
    parts = map(data.stretches, begins, begins + lengths[:, None])
    wholes = [_smoothed(abstraction, part) for part in parts]
    rewards = np.concatenate([whole.reward for whole in wholes])
    low, high = min(rewards.min(), 0), max(rewards.max(), 0)

    figures, trust = [], abstraction.episode_reliability
    is_judged = trust is not None and len(trust) == data.n_episodes
    names = show_all(data.episode_names[runs])
    for run, name, whole, length in zip(runs, names, wholes, lengths, strict=True):
        facts = (
            counted(data.lengths[run], "step"),
            ", shown in part" if length < data.lengths[run] else None,
            None if data.rewards is None else f"; return {returns[run]:.4g}",
            "; terminated" if data.has_terminated[run] else None,
            "; distrusted" if is_judged and run in abstraction.distrusted_episodes else None,
        )
        drawn = (
            _drawn(Strip(*(column[at : at + size] for column in whole)), size, groups, low, high)
            for at in range(0, len(whole.step), size)
        )
        caption = tag("figcaption", "Episode ", name, tag("small", facts))
        figures.append(tag("figure", caption, drawn))
    return section(
        "time",
        "The states in time",
        note(
            "Time runs to the right. Each bar is the likeliest state, given the steps shown, and "
            "is filled as high as its probability. Point at one for its figures. ",
            "The band above gives its long-lived group. " if groups else None,
            f"The marks below are rewards, from {low:.3g} to {high:.3g}. " if high > low else None,
            "The episodes range from the lowest return to the highest."
            if np.ptp(returns[runs])
            else None,
        ),
        tag("div", figures, class_="strips scroll"),
    )


def _returns(episodes: Episodes) -> np.ndarray:
    if episodes.rewards is None:
        return np.zeros(episodes.n_episodes)
    run = np.repeat(np.arange(episodes.n_episodes), episodes.lengths)
    return np.bincount(run, episodes.rewards, episodes.n_episodes)


def _strip_length(abstraction: Abstraction, groups: Groups | None) -> int:
    moves = abstraction.latent_model.moves
    stay = np.median(groups.stay) if groups else moves.sum() / max(moves.sum() - moves.trace(), 1)
    return int(np.clip(STAYS * stay, FEWEST_STEPS, MOST_STEPS).round(-2))


def _smoothed(abstraction: Abstraction, run: Episodes) -> Strip:
    beliefs = abstraction.smooth(run)
    first = 0 if run.first_steps is None else max(run.first_steps[0], 0)
    return Strip(
        first + np.arange(run.n_positions) * run.overlap,
        run.by_position(beliefs.argmax(axis=1)),
        run.by_position(beliefs.max(axis=1)),
        np.append(np.zeros(run.n_steps) if run.rewards is None else run.rewards, 0),
    )


def _drawn(strip: Strip, size: int, groups: Groups | None, low: float, high: float) -> Markup:
    """One strip, in a picture that has room for `size` positions and rewards in this range."""

    def box(begin: float, end: float, y: float, height: float, *tip: Any, **paint: Any) -> Markup:
        x, width = f"{begin / size:.2%}", f"{(end - begin) / size + 2e-4:.2%}"  # leaves no seam
        title = tag("title", tip) if tip else None
        return tag("rect", title, x=x, y=f"{y:.3g}", width=width, height=f"{height:.3g}", **paint)

    def label(text: Any, begin: int, end: int, y: float, kind: str) -> Markup | None:
        room = (end - begin) / size * WIDTH
        kind += "" if room >= LETTER * len(str(text)) else " upright"
        x = f"{(begin + end) / 2 / size:.3%}"
        return tag("text", text, x=x, y=y, class_=kind) if room > LETTER else None

    shapes: list[Markup | None] = []
    top = GROUP_HEIGHT + 2 if groups else 0
    if groups:
        for group, begin, end in _stays(np.append(groups.of_state, UNKNOWN)[strip.state]):
            shapes.append(box(begin, end, 0, GROUP_HEIGHT, fill=group_colour(group)))
            shapes.append(label(group_name(group), begin, end, GROUP_HEIGHT / 2, "dark"))
    for state, begin, end in _stays(strip.state):
        shapes.append(box(begin, end, top, STATE_HEIGHT, fill=state_colour(state)))
        for at in range(begin, end):  # a veil over what the state is not sure of
            tip = f"step {strip.step[at]:,}: state {state}, {percent(strip.confidence[at])}"
            doubt = STATE_HEIGHT * (1 - strip.confidence[at])
            shapes.append(box(at, at + 1, top, doubt, class_="veil") if doubt >= 0.5 else None)
            paid = f", reward {strip.reward[at]:.4g}" if strip.reward[at] else None
            shapes.append(box(at, at + 1, top, STATE_HEIGHT, tip, paid, fill="#0000"))
        shapes.append(label(state, begin, end, top + STATE_HEIGHT - 13, "light"))
    top += STATE_HEIGHT
    if high > low:
        scale = REWARD_HEIGHT / (high - low)
        zero, top = top + 3 + high * scale, top + 3 + REWARD_HEIGHT
        shapes.append(box(0, len(strip.step), zero, 1, fill="#d9dee5"))
        for at in np.flatnonzero(strip.reward).tolist():
            height, half = max(abs(strip.reward[at]) * scale, 1), min(0.4, 5 * size / WIDTH)
            y, kind = (zero - height, "gain") if strip.reward[at] > 0 else (zero, "loss")
            shapes.append(box(at + 0.5 - half, at + 0.5 + half, y, height, class_=kind))
    for at in range(0, len(strip.step), max(size // 100, 1) * 10 if size > 21 else 1):
        x = f"{(at + 0.5) / size:.3%}"
        shapes.append(tag("text", f"{strip.step[at]:,}", x=x, y=top + 9, class_="tick"))
    return tag("svg", shapes, height=top + 18, role="img", aria_label="the states of an episode")


def _stays(labels: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Each stretch of one known label, with its first position and the one after its last."""
    borders = [0, *(np.flatnonzero(np.diff(labels)) + 1).tolist(), len(labels)]
    return ((int(labels[a]), a, b) for a, b in pairwise(borders) if labels[a] != UNKNOWN)
