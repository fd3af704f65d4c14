import warnings

import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer


def sample(space, n_rows):
    """Random values, in the form that Minari's buffers hold."""
    if isinstance(space, spaces.Dict):
        return {key: sample(part, n_rows) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(sample(part, n_rows) for part in space)
    rows = [space.sample() for _ in range(n_rows)]
    return rows if isinstance(space, spaces.Text) else np.array(rows)


def create_dataset(observation_space=None, action_space=None, lengths=(3, 1, 3, 3), **settings):
    """Write a dataset of random episodes with Minari's own writer."""
    both = [
        spaces.Discrete(5) if space is None else space
        for space in (observation_space, action_space)
    ]
    for space in both:
        space.seed(0)
    buffers = [
        EpisodeBuffer(
            observations=sample(both[0], length + 1),
            actions=sample(both[1], length),
            rewards=np.arange(length) + number / 2,
            terminations=(np.arange(length) == length - 1) & (number % 2 == 0),
            truncations=(np.arange(length) == length - 1) & (number % 2 == 1),
            infos={},
        )
        for number, length in enumerate(lengths)
    ]
    with warnings.catch_warnings(action="ignore"):  # about the missing author and so on
        return minari.create_dataset_from_buffers(
            settings.pop("name", "test/random-v0"),
            buffers,
            observation_space=both[0],
            action_space=both[1],
            **settings,
        )


@pytest.fixture
def create():
    return create_dataset
