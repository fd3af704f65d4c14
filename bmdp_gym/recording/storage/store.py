"""Add a folder to the Minari store, whole or not at all."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from minari.namespace import NAMESPACE_METADATA_FILENAME
from minari.storage import get_dataset_path

from decoders.support.files import abandoned_folders, scratch_folder

DATASET_ID = re.compile(r"(?:[-\w]{1,100}/)*[-\w]{1,100}-v(?:0|[1-9][0-9]{0,8})")
STAGING = ".bmdp-staging-"  # Minari ignores folders that start with a dot


def check_new_id(dataset_id: str, overwrite: bool = False) -> Path:
    """Refuse an id that is taken, or that would break Minari's listing of the whole store."""
    if not isinstance(dataset_id, str) or not DATASET_ID.fullmatch(dataset_id):
        raise ValueError(
            f"invalid dataset id {dataset_id!r}: use letters, digits, - and _, and end with a "
            "version, as in my-project/uniform-v0"
        )
    namespaces = dataset_id.split("/")[:-1]
    if namespaces and len(namespaces[0]) == 1:
        raise ValueError(
            f"invalid dataset id {dataset_id!r}: its first namespace needs two characters"
        )
    if "data" in map(str.lower, namespaces):
        raise ValueError(f"invalid dataset id {dataset_id!r}: Minari reserves the name 'data'")
    for folder in namespace_folders(dataset_id):
        if folder.is_file() or (folder / "data").exists():
            raise ValueError(f"invalid dataset id {dataset_id!r}: {folder} is not a namespace")
    clear_abandoned()  # which may bring back a dataset of this id
    path = get_dataset_path(dataset_id)
    if path.exists() and not (path / "data").is_dir():
        raise FileExistsError(f"cannot create {dataset_id}: {path} exists, and is not a dataset")
    if path.exists() and not overwrite:
        raise FileExistsError(
            f"the dataset {dataset_id} already exists: choose another id, or ask to overwrite it"
        )
    return path


def namespace_folders(dataset_id: str) -> list[Path]:
    return [get_dataset_path(str(parent)) for parent in reversed(Path(dataset_id).parents[:-1])]


@contextmanager
def staged(dataset_id: str, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder, and on success move it to where the dataset belongs."""
    check_new_id(dataset_id, overwrite)
    with scratch_folder(get_dataset_path(), STAGING) as staging:
        new, old = staging / "new", staging / "old"
        new.mkdir()
        yield new
        path = check_new_id(dataset_id, overwrite)  # another process may have been quicker
        for folder in namespace_folders(dataset_id):
            folder.mkdir(exist_ok=True)
            if not (metadata := folder / NAMESPACE_METADATA_FILENAME).exists():
                metadata.write_text("{}")
        try:
            if overwrite and path.exists():
                path.rename(old)
            new.rename(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)


def clear_abandoned() -> None:
    """Remove what killed writers left, and put back a dataset that one had only set aside."""
    for staging in abandoned_folders(get_dataset_path(), STAGING):
        new, old = staging / "new", staging / "old"
        with suppress(OSError, ValueError, KeyError):  # in doubt, keep it
            if old.exists() and new.exists():
                metadata = json.loads((new / "data" / "metadata.json").read_bytes())
                dataset_id = metadata["dataset_id"]
                if DATASET_ID.fullmatch(dataset_id) and not get_dataset_path(dataset_id).exists():
                    old.rename(get_dataset_path(dataset_id))
            shutil.rmtree(staging)
