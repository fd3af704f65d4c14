"""What a run rests on, so that it is reused only while all of that stays the same.

An input is named "module NAME", "file PATH", "variable NAME" or "python", and its stamp is a
hash of its contents. Files that compiled code or other programs open are not seen.
"""

import hashlib
import io
import math
import os
import re
import site
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from decoders.support.files import from_home, with_home

MISSING, UNKNOWN = "missing", "unknown"
CODE = (".py", *EXTENSION_SUFFIXES[:-1])  # the last would match whole libraries, such as CUDA
# Libraries are stamped as whole modules, and not by the files and the variables that they read.
LIBRARIES = (
    *(f"{folder}{os.sep}" for folder in [*site.getsitepackages(), site.getusersitepackages()]),
    *(f"{Path(__file__).parents[2] / package}{os.sep}" for package in ("bmdp_gym", "decoders")),
    f"{Path(os.__file__).parent}{os.sep}",
)
SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/")


@dataclass(frozen=True)
class Workplace:
    """Where the caller finds files and modules. Its workers look there first."""

    folder: str
    paths: tuple[str, ...]

    @classmethod
    def here(cls) -> "Workplace":
        return cls(str(Path.cwd()), tuple(str(Path(path).absolute()) for path in sys.path))

    def portable(self, name: str) -> str:
        """An input's name without the user's own folders, since results are passed around."""
        kind, _, path = name.partition(" ")
        if kind != "file" or not (file := Path(path)).is_absolute():
            return name
        is_inside = file.is_relative_to(self.folder)
        return f"file {file.relative_to(self.folder) if is_inside else from_home(file)}"

    def stamp(self, name: str, used_at: float = math.inf) -> str:
        """The stamp of an input, or UNKNOWN if it has changed since the time that it was used."""
        match name.split(" ", 1):
            case ["module", module]:
                files = self._code_of(module)
            case ["file", path]:
                # Its place counts too, since a name that was made `portable` may now mean another.
                file = Path(self.folder, with_home(path))
                files = {str(file): file} if file.exists() else {}
            case ["variable", key]:
                return _hash(os.environ[key]) if key in os.environ else MISSING
            case _:
                return sys.version.split()[0]
        try:
            changed = {key: file.stat().st_ctime for key, file in sorted(files.items())}
            if any(time > used_at or not files[key].is_file() for key, time in changed.items()):
                return UNKNOWN
            contents = [(key, _contents(str(files[key]), time)) for key, time in changed.items()]
        except OSError:
            return UNKNOWN
        return _hash(contents) if contents else MISSING

    def _code_of(self, module: str) -> dict[str, Path]:
        finders = (one for one in sys.meta_path if hasattr(one, "find_spec"))
        specs = (finder.find_spec(module, [*self.paths, *sys.path]) for finder in finders)
        if (spec := next(filter(None, specs), None)) is None:
            return {}
        if spec.submodule_search_locations is None:
            return {"": Path(str(spec.origin))} if spec.has_location else {}
        return {
            f"{folder[len(root) :]}/{name}": Path(folder, name)
            for root in spec.submodule_search_locations
            for folder, _, names in os.walk(root)
            for name in names
            if name.endswith(CODE)
        }


def watch_inputs(report: Callable[[str], None]) -> None:
    """From now on, report each input of this process just before it is used."""
    written: set[str] = set()

    def on_import(name: str, *_: Any) -> None:
        if name.isidentifier() and name not in sys.stdlib_module_names and name != "__main__":
            report(f"module {name}")

    def on_event(event: str, arguments: tuple) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        path, flags = os.fsdecode(arguments[0]), arguments[2]
        with suppress(ValueError):
            path = source_from_cache(path) if path.endswith(".pyc") else path
        file = Path(os.path.normpath(Path(path).absolute()))
        if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            written.add(str(file))  # what a run reads back from there is its own
        elif not (
            str(file).startswith(LIBRARIES + SYSTEM)
            or str(file) in written
            or file.suffix in (".nbi", ".nbc")  # Numba's cache
            or file.is_dir()
        ):
            report(f"file {path if Path.cwd() == home else file}")

    class Variables(type(os.environ)):  # type: ignore[misc]
        def __getitem__(self, key: str) -> str:
            reader: Any = sys._getframe(1)
            while reader and reader.f_globals.get("__name__") in ("os", "collections.abc"):
                reader = reader.f_back
            if reader and not reader.f_code.co_filename.startswith((*LIBRARIES, "<frozen")):
                report(f"variable {key}")
            return super().__getitem__(key)

    home = Path.cwd()
    report("python")
    for name in list(sys.modules):
        on_import(name)
    # A finder is asked for absent modules too, which may be installed by the next time.
    sys.meta_path.insert(0, type("Watcher", (), {"find_spec": staticmethod(on_import)})())
    sys.addaudithook(on_event)
    os.environ.__class__ = Variables


def digest(value: Any) -> str:
    """A hash of a value. It covers code that no module holds, as in a script or a notebook."""

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, gym.Space) and _is_unseeded(part):
                return tuple, ([type(part), vars(part) | {"_np_random": None}],)
            reduced = super().reducer_override(part)
            if not isinstance(part, type) or reduced is NotImplemented:
                return reduced
            # cloudpickle gives such a class another random id in each process.
            lasting = (one for one in reduced[1] if not re.fullmatch("[0-9a-f]{32}", str(one)))
            return reduced[0], tuple(lasting), *reduced[2:]

    Pickler(pickled := io.BytesIO()).dump(value)
    return hashlib.sha256(pickled.getbuffer()).hexdigest()[:16]


def _is_unseeded(space: Any) -> bool:
    """Gymnasium seeds such a space with 128 random bits when it is first used."""
    rng = getattr(space, "_np_random", None)
    return rng is None or np.max(rng.bit_generator.seed_seq.entropy) >= 2**64


@cache
def _contents(path: str, changed_at: float) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
