"""scikit-learn's `X`, with one row a step, as observations and as episodes."""

from collections.abc import Mapping
from dataclasses import replace
from string import digits
from typing import Any

import numpy as np
from scipy.sparse import issparse

from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.episodes import Episodes
from decoders.sources import read
from decoders.sources.tables.roles import OBSERVATIONS, STEP_NAMES, USUAL_NAMES, plain_name

ROLE_OF = {name: role for role, names in USUAL_NAMES.items() for name in names}
# Unshuffled folds cut a few stretches out of the rows. Shuffled ones break more steps than this.
MOST_BROKEN, FEWEST_BREAKS = 0.03, 3
SHUFFLED = "Shuffled folds break the steps: split with KFold(shuffle=False) or GroupKFold"


def observed(X: Any) -> Any:
    """A table with only the columns that hold the observation. Any other `X` as it is."""
    if not (names := _observation_columns(X)):
        return X
    if isinstance(X, Mapping):
        return {name: X[name] for name in names} if len(names) > 1 else X[names[0]]
    return X[names] if hasattr(X, "iloc") else X.select(names)


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def observations_of(X: Any) -> Batch:
    """The observation of each row."""
    if issparse(X):
        raise ValueError("sparse input is unsupported: give ids as they are, or a dense array")
    if is_frame(X := observed(X)):
        batch: Batch = tuple(batches.as_batch(X[name]) for name in _names(X))
        if len(batch) > 1 and all(part.dtype.kind in "biuf" for part in batches.leaves(batch)):
            batch = np.column_stack(batches.leaves(batch))
    else:
        batch = batches.as_batch(X)
    for part in batches.leaves(batch):
        if part.dtype.kind not in "biufO" or 0 in part.shape[1:]:
            raise ValueError(f"X must hold real numbers or text, not {part.dtype} of {part.shape}")
    return batch[0] if isinstance(batch, tuple) and len(batch) == 1 else batch


def episodes_of(X: Any, actions: Any, rewards: Any, lengths: Any, episodes: Any) -> Episodes:
    """The episodes that the rows make. The arguments are those of `Decoder.fit`."""
    batch, table = observations_of(X), _other_columns(X)
    if (n_rows := batches.length(batch)) < 2:
        raise ValueError(f"no transitions: X has {n_rows} sample(s), and a step needs two rows")
    episode = _episode_of_rows(n_rows, lengths, episodes)
    steps = {"action": actions, "reward": rewards}
    steps = {role: np.asarray(values) for role, values in steps.items() if values is not None}
    cuts = {} if lengths is None and episodes is None else {"episode": episode}
    if "next_observation" in map(_role, table):
        if steps or cuts:
            raise ValueError("a table of transitions must hold its own actions and episodes")
        names = list(map(str, _observation_columns(X)))
        return read(X, observation=names if len(names) > 1 else names[0])

    table = {name: table[name] for name in table if _role(name) not in steps | cuts} | cuts
    # Lengths that add up show that no rows were cut out, and numbered steps show where.
    if lengths is None and not {plain_name(name) for name in table} & {*STEP_NAMES}:
        _require_consecutive(X, next((table[n] for n in table if _role(n) == "episode"), episode))
    # Only the rows' numbers are read, so that observations keep the form that `predict` is given.
    rows = np.where(batches.cells_where(np.isnan, batch, np.all), np.nan, np.arange(n_rows))
    sizes, n_moves = {values.shape[:1] for values in steps.values()}, n_rows - episode[-1] - 1
    if sizes <= {(n_rows,)}:
        found = read({"observation": rows, **table, **steps})
    elif sizes == {(n_moves,)} and table.keys() == cuts.keys():
        lasts = np.flatnonzero(np.diff(episode))
        parts = {f"{r}s": np.split(v, lasts - np.arange(len(lasts))) for r, v in steps.items()}
        found = Episodes.from_arrays(np.split(rows, lasts + 1), **parts)
    else:
        shapes = " and ".join(str(values.shape) for values in steps.values())
        raise ValueError(
            f"actions and rewards take one entry for each of the {n_rows:,} rows, with NaN where "
            f"an episode's last row has none; got {shapes}"
        )
    return replace(found, observations=batches.take(batch, found.observations.astype(np.int64)))


def _names(X: Any) -> list[Any]:
    if isinstance(X, Mapping):
        return list(X)
    return list(getattr(X, "column_names", getattr(X, "columns", ())))


def _role(name: Any) -> str | None:
    """The role that a table's reader gives a column of this name."""
    plain = plain_name(str(name))
    numbered = ROLE_OF.get(plain.rstrip(digits))
    return numbered if numbered in OBSERVATIONS else ROLE_OF.get(plain)


def _observation_columns(X: Any) -> list[Any]:
    """The columns of that name, or else those without a role. Empty unless `X` is a table.

    A data frame or a dict is a table if a column has another role, such as `episode` or `action`.
    """
    roles = {name: _role(name) for name in _names(X)}
    if not set(roles.values()) - {None, "observation"}:
        return []
    wanted = "observation" if "observation" in roles.values() else None
    if not (names := [name for name in roles if roles[name] == wanted]):
        raise ValueError(f"none of the columns {list(roles)} holds an observation")
    return names


def _other_columns(X: Any) -> dict[str, np.ndarray]:
    """What a table holds beside its observations, and a pandas index of episodes and steps."""
    columns = {}
    if hasattr(X, "iloc") and "episode" in map(_role, X.index.names):
        columns = {name: X.index.get_level_values(name) for name in X.index.names if _role(name)}
    if kept := set(_observation_columns(X)):
        columns |= {name: X[name] for name in _names(X) if name not in kept}
    return {str(name): np.asarray(values) for name, values in columns.items()}


def _episode_of_rows(n_rows: int, lengths: Any, episodes: Any) -> np.ndarray:
    """The number of each row's episode, counted from 0 in order."""
    if lengths is not None and episodes is not None:
        raise ValueError("give lengths or episodes, not both")
    if episodes is not None:
        if (names := np.asarray(episodes)).shape != (n_rows,):
            raise ValueError(f"episodes takes one id for each of the {n_rows:,} rows")
        episode = np.append(0, np.cumsum(names[1:] != names[:-1]))
        if episode[-1] >= len(set(names.tolist())):
            raise ValueError(f"the rows of each episode must lie together, in order. {SHUFFLED}")
        return episode
    sizes = np.asarray([n_rows] if lengths is None else lengths)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or sizes.min(initial=1) < 1:
        raise ValueError(
            "lengths takes the number of rows of each episode, as whole numbers from 1"
        )
    if sizes.sum() != n_rows:
        raise ValueError(
            f"lengths add up to {sizes.sum():,} rows, and X has {n_rows:,}. Cross-validation "
            "cannot cut lengths: there, give episodes=, with the id of each row's episode"
        )
    return np.repeat(np.arange(len(sizes)), sizes.astype(np.int64))


def _require_consecutive(X: Any, episode: np.ndarray) -> None:
    """Refuse pandas rows whose own numbers show that they do not follow one another."""
    if not hasattr(X, "iloc") or X.index.name is not None or X.index.dtype.kind != "i":
        return
    strides = np.diff(X.index)[episode[1:] == episode[:-1]]
    n_broken = np.count_nonzero(strides != np.median(strides)) if len(strides) else 0
    if n_broken > max(MOST_BROKEN * len(strides), FEWEST_BREAKS):
        raise ValueError(
            f"by the index of X, {n_broken / len(strides):.0%} of its rows do not follow the row "
            f"before. {SHUFFLED}. If the rows are in order, use X.reset_index(drop=True)"
        )
