"""Rollouts to and from the local Minari store."""

from bmdp_gym.recording.storage.reading import open_dataset, provenance_of, read_rollouts
from bmdp_gym.recording.storage.store import check_new_id
from bmdp_gym.recording.storage.writing import check_spaces, write_rollouts

__all__ = [
    "check_new_id",
    "check_spaces",
    "open_dataset",
    "provenance_of",
    "read_rollouts",
    "write_rollouts",
]
