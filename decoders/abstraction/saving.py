"""The file format of an abstraction: an uncompressed NumPy archive with a JSON header."""

import json
import zipfile
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from decoders.abstraction.context_table import Classifier, ContextTable
from decoders.abstraction.result import Abstraction
from decoders.abstraction.soundness import check_abstraction
from decoders.abstraction.verdict import Verdict
from decoders.support.files import PathLike, replacing

FORMAT = "bmdp-gym abstraction"
VERSION = 1


def save(abstraction: Abstraction, path: PathLike) -> None:
    tree = {field.name: getattr(abstraction, field.name) for field in fields(abstraction)}
    tree["classifier"] = abstraction.classifier.kind, abstraction.classifier.to_tree()
    tree["verdict"] = abstraction.verdict and asdict(abstraction.verdict)
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, "abstraction": _to_json(tree, arrays)}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def load(path: PathLike, *, encoder: Callable[[Any], Any] | None = None) -> Abstraction:
    """Read an abstraction that `Abstraction.save` wrote. No code in the file is run.

    A file cannot hold the `encoder` that `decode` was given, so give the same one again.
    """
    abstraction = _read(path)
    classifier: Any = abstraction.classifier
    if getattr(classifier, "source_form", None) is None:
        if encoder is not None:
            raise ValueError(f"{path} was learned without an encoder, so it takes none")
        return abstraction
    if not callable(encoder):
        raise ValueError(
            f"{path} was learned with an encoder, which a file cannot hold: "
            "pass the same one, as decoders.load(path, encoder=...)"
        )
    return replace(abstraction, classifier=replace(classifier, encoder=encoder))


def _read(path: PathLike) -> Abstraction:
    with Path(path).open("rb") as file:
        try:
            arrays = _read_arrays(file)
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != FORMAT:
                raise ValueError("it holds something else")
            if header["version"] == VERSION:
                return _build(_from_json(header["abstraction"], arrays))
        except Exception as error:  # zipfile, NumPy and json each have many ways to refuse
            cause = " ".join(str(error).split()) or type(error).__name__
            raise ValueError(f"{path} is damaged or is not a saved abstraction: {cause}") from error
    raise ValueError(
        f"{path} has format version {header['version']!r}, and this release reads version "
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


def _build(tree: dict[str, Any]) -> Abstraction:
    tree["classifier"] = _build_classifier(*tree["classifier"])
    tree["verdict"] = tree["verdict"] and Verdict(**tree["verdict"])
    abstraction = Abstraction(**tree)
    check_abstraction(abstraction)
    return abstraction


def _build_classifier(kind: str, tree: dict[str, Any]) -> Classifier:
    if kind == ContextTable.kind:
        return ContextTable.from_tree(**tree)
    from decoders.abstraction.vector_classifier import GeneralisingTable, VectorClassifier

    if kind == VectorClassifier.kind:
        return VectorClassifier.from_tree(**tree)
    if kind == GeneralisingTable.kind:
        return GeneralisingTable.from_tree(**tree)
    raise ValueError(f"unknown kind of classifier {kind!r}")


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
