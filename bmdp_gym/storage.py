"""The public names of `bmdp_gym.recording.storage`."""

from bmdp_gym.recording.storage import (
    check_new_id,
    check_spaces,
    open_dataset,
    provenance_of,
    read_rollouts,
    write_rollouts,
)

__all__ = [
    "check_new_id",
    "check_spaces",
    "open_dataset",
    "provenance_of",
    "read_rollouts",
    "write_rollouts",
]
