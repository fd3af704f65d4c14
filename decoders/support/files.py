"""Write files so that a failure leaves the old ones whole, and no litter for good."""

import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]

WRITING = ".bmdp-writing-"
ABANDONED_AFTER = 24 * 3600  # seconds, where no lock can tell whether a writer still lives


def check_writable(path: PathLike) -> Path:
    """Refuse a path that cannot become a file, so that callers can fail before long work."""
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    return path


def from_home(path: Path) -> str:
    """An absolute path as it may be stored, with "~" for the home folder, which names the user."""
    home = os.path.realpath(os.path.expanduser("~"))  # noqa: PTH111, since `Path.home` may raise
    return f"~/{path.relative_to(home).as_posix()}" if path.is_relative_to(home) else str(path)


def with_home(path: PathLike) -> Path:
    """The path, with the home folder for a leading "~/"."""
    return Path(path).expanduser() if os.fspath(path).startswith("~/") else Path(path)


class Unchanged:
    """Notes a file as it is now. Its `check` refuses to go on reading one that has changed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stamp = self._now()

    def check(self) -> None:
        if self._now() != self._stamp:
            raise ValueError(f"{self.path} has changed since it was opened: read it again")

    def _now(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` on success."""
    path = check_writable(path)
    for folder in abandoned_folders(path.parent, WRITING):
        shutil.rmtree(folder, ignore_errors=True)
    with scratch_folder(path.parent, WRITING) as folder:
        yield (temporary := folder / f"new{path.suffix}")
        temporary.replace(path)


@contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """A temporary folder that `abandoned_folders` finds if this process is killed.

    It holds a lock, which the system releases however a process ends.
    """
    try:
        scratch = tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True)
    except OSError as error:  # which would name the hidden folder
        raise OSError(error.errno, error.strerror, str(parent)) from None
    with scratch as name, (unlocked := Path(name, "unlocked")).open("wb") as file:
        if _lock(file):
            unlocked.rename(_lock_of(Path(name)))  # so that nobody finds it before it is held
        yield Path(name)


def abandoned_folders(parent: Path, prefix: str) -> list[Path]:
    """The scratch folders of writers that were killed."""
    found = []
    for folder in parent.glob(f"{prefix}*"):
        with suppress(OSError):  # it has just gone, or is someone else's
            if _is_abandoned(folder):
                found.append(folder)
    return found


def _is_abandoned(folder: Path) -> bool:
    if not _lock_of(folder).exists():
        return time.time() - folder.stat().st_mtime > ABANDONED_AFTER
    with _lock_of(folder).open("r+b") as file:
        return _lock(file)


def _lock_of(folder: Path) -> Path:
    # On a shared disk, one machine may not see the locks of another.
    return folder / f"lock-{socket.gethostname()}"


def _lock(file: BinaryIO) -> bool:
    """False if another holds the lock, or the system has no such locks."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
