"""Episodes and counts as plain Python values, which tests can compare with literals."""

from collections import Counter

import numpy as np

import decoders
from decoders.data import batches


def walks(episodes):
    """The observations of each run, with None for one that is not logged."""
    logged = iter(batches.rows(episodes.observations))
    rows = [next(logged) if is_logged else None for is_logged in episodes.is_logged]
    ends = zip(episodes.first_rows, episodes.last_rows, strict=True)
    return [rows[first : last + 1] for first, last in ends]


def content(episodes):
    return {
        "walks": walks(episodes),
        "actions": None if episodes.actions is None else batches.rows(episodes.actions),
        "rewards": None if episodes.rewards is None else episodes.rewards.tolist(),
        "terminated": episodes.has_terminated.tolist(),
    }


def edges(counts):
    """{(x, a, y): count}"""
    contexts, actions = batches.rows(counts.contexts.values), batches.rows(counts.actions.values)
    columns = zip(counts.source, counts.action, counts.target, counts.count, strict=True)
    return Counter({(contexts[x], actions[a], contexts[y]): int(n) for x, a, y, n in columns})


def everything(counts):
    """All that counts hold, in their own order."""
    found = {name: batches.rows(getattr(counts, name).values) for name in ("contexts", "actions")}
    for name in ("offsets", "action", "target", "count", "starts", "visits"):
        found[name] = getattr(counts, name).tolist()
    found["unplaced"] = counts.unplaced_steps, counts.unplaced_reward
    for name in ("outcomes", "endings"):
        tally = getattr(counts, name)
        found[name] = tally and {
            key: np.array(value).tolist() for key, value in vars(tally).items()
        }
    return found


def read_text(folder, text, **options):
    """Read CSV whose rows are separated by spaces, and check that counting it agrees."""
    path = folder / "log.csv"
    path.write_text(text.replace(" ", "\n").replace("~", " ") + "\n", encoding="utf-8")
    episodes = decoders.read(path, **options)
    expected = everything(decoders.Counts.from_episodes(episodes))
    assert everything(decoders.count(path, **options)) == expected
    return episodes
