"""Rollouts to and from the local Minari store."""

from bmdp_gym.recording.storage.describing import check_spaces, recorded_spec
from bmdp_gym.recording.storage.extras import read_extras
from bmdp_gym.recording.storage.reading import open_dataset, provenance_of, read_rollouts
from bmdp_gym.recording.storage.store import check_new_id
from bmdp_gym.recording.storage.writing import write_rollouts

__all__ = [
    "check_new_id",
    "check_spaces",
    "open_dataset",
    "provenance_of",
    "read_extras",
    "read_rollouts",
    "recorded_spec",
    "write_rollouts",
]
