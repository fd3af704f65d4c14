"""The file format of an abstraction: an uncompressed NumPy archive with a JSON header."""

import json
import zipfile
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from decoders.support.files import PathLike, replacing, with_home

Built = TypeVar("Built")

FORMAT = "bmdp-gym abstraction"
VERSION = 3


def write_tree(tree: dict[str, Any], path: PathLike) -> None:
    """Store nested dicts, tuples, arrays, numbers and text."""
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, "abstraction": _to_json(tree, arrays)}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def read_tree(path: PathLike, build: Callable[[dict[str, Any]], Built]) -> Built:
    """What `build` makes of a stored tree. If it raises, the file counts as damaged."""
    with with_home(path).open("rb") as file:
        try:
            arrays = _read_arrays(file)
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != FORMAT:
                raise ValueError("it holds something else")
            if header["version"] in range(1, VERSION + 1):
                return build(_from_json(header["abstraction"], arrays))
        except Exception as error:  # zipfile, NumPy and json each have many ways to refuse
            cause = " ".join(str(error).split()) or type(error).__name__
            raise ValueError(f"{path} is damaged or is not a saved abstraction: {cause}") from error
    raise ValueError(
        f"{path} has format version {header['version']!r}, and this release reads up to version "
        f"{VERSION}: upgrade bmdp-gym"
    )


def _read_arrays(file: Any) -> dict[str, np.ndarray]:
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            # Without compression, a small file cannot unpack to fill the memory.
            if member.compress_type != zipfile.ZIP_STORED:
                raise ValueError("it is compressed")
            with archive.open(member) as stream:
                array = np.lib.format.read_array(stream, allow_pickle=False)
                if stream.read(1) or array.dtype.kind not in "biuf":
                    raise ValueError(f"{member.filename} is not a plain array")
            arrays[member.filename.removesuffix(".npy")] = array
    return arrays


def _to_json(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Describe nested dicts, tuples and arrays in JSON, moving numeric arrays to `arrays`."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"text": value.tolist()}
    if isinstance(value, np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, dict):
        return {"dict": [[key, _to_json(part, arrays)] for key, part in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_to_json(part, arrays) for part in value]}
    return value.item() if isinstance(value, np.generic) else value


def _from_json(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    match value:
        case {"text": list(texts)}:
            return np.array(list(map(str, texts)), dtype=object)
        case {"array": name}:
            return arrays[name]
        case {"dict": items}:
            return {key: _from_json(part, arrays) for key, part in items}
        case {"tuple": parts}:
            return tuple(_from_json(part, arrays) for part in parts)
    return value
