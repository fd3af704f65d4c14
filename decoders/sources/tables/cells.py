"""Turn the cells of Arrow columns into ids, numbers and flags."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.episodes import UNKNOWN
from decoders.data.vocabulary import Vocabulary

NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
GROUPING = r"' \x{a0}\x{202f}\x{2019}"  # besides a point or a comma, between thousands
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
SCIENTIFIC = re.compile(r"-?\d(\.\d+)?[eE]\+(0\d|1[0-4])")  # as NumPy saves numbers
FLAGS = dict.fromkeys(["true", "t", "yes", "1", "1.0"], True)
BLANKS = ["", "na", "nan", "null"]
FLAGS |= dict.fromkeys(["false", "f", "no", "0", "0.0", *BLANKS], False)

PART = "_index_"  # the fields of a struct that stands for a tuple are named so, and numbered


class BadCell(Exception):
    """Its arguments are the position of a cell in its column, and what is wrong with it."""


def refuse(bad: np.ndarray, column: Any, complaint: str) -> None:
    """Raise for the first bad cell, if any. The complaint has {} for the cell's value."""
    if bad.any():
        position = int(bad.argmax())
        raise BadCell(position, complaint.replace("{}", repr(column[position].as_py())[:60]))


@dataclass(frozen=True)
class Ids:
    """A column of observations or actions. Text is held as codes into its sorted `names`."""

    values: Batch
    present: np.ndarray
    names: np.ndarray | None = None

    def take(self, rows: Any) -> Batch:
        """The values of these rows, with text that spells integers as integers."""
        if self.names is None:
            return batches.take(self.values, rows)
        vocabulary, codes = self.encode(rows)
        return as_integers(vocabulary.values)[codes]

    def encode(self, rows: Any) -> tuple[Vocabulary, np.ndarray]:
        if not self.present.any():
            return Vocabulary(np.arange(0)), np.zeros(0, np.int32)
        vocabulary, codes = Vocabulary.encode(batches.take(_narrowed(self.values), rows))
        if self.names is not None:
            vocabulary = Vocabulary(self.names[vocabulary.values])
        return vocabulary, codes

    def spread(self, rows: np.ndarray) -> tuple[Vocabulary, np.ndarray]:
        """The vocabulary of the flagged rows, and a code for every row, UNKNOWN for the others."""
        if rows.all():
            return self.encode(slice(None))
        codes = np.full(len(rows), UNKNOWN, np.int32)
        vocabulary, codes[rows] = self.encode(rows)
        return vocabulary, codes

    def numbered(self, rows: Any) -> np.ndarray:
        """A number for each of these rows, which equal values share, with missing cells or not."""
        values = batches.apply(lambda part: np.nan_to_num(part, nan=np.pi), self.values)
        return replace(self, values=values).encode(rows)[1]

    def same(self, rows: Any, others: np.ndarray) -> np.ndarray:
        """Whether these rows and those hold equal values, with the same cells missing."""
        is_same = self.present[rows] & self.present[others]
        for part in batches.leaves(self.values) if is_same.any() else ():
            first, second = part[rows], part[others]
            are_equal = (first == second) | ((first != first) & (second != second))
            is_same &= are_equal.reshape(len(first), -1).all(axis=1)
        return is_same

    def used_names(self, rows: Any) -> np.ndarray | None:
        return None if self.names is None else self.encode(rows)[0].values


def _narrowed(values: Batch) -> Batch:
    """Small ids in fewer bytes. Counting is bound by how quickly memory can be read."""
    if not isinstance(values, np.ndarray) or values.ndim > 1 or values.dtype.kind != "i":
        return values
    bits = int(np.bitwise_or.reduce(values))
    return values.astype(np.min_scalar_type(-bits - 1)) if 0 <= bits < 2**15 else values


def look_alikes(names: Batch, *, loosely: bool) -> tuple[str, str] | None:
    """Two ids that differ only in spaces or Unicode form, or loosely in case or a final .0."""
    if not isinstance(names, np.ndarray) or as_integers(names).dtype != object:
        return None
    seen: dict[str, str] = {}
    for name in names:
        look = unicodedata.normalize("NFC", name).strip() or name
        look = look.casefold().removesuffix(".0") if loosely else look
        if seen.setdefault(look, name) != name:
            return seen[look], name
    return None


def as_integers(names: Batch) -> Batch:
    """Integers, if all names are written as 7, all as 7.0 or all as 7e+00. 007 is text."""
    if not isinstance(names, np.ndarray) or names.dtype != object:
        return names
    texts = [name.strip() for name in names]
    if all(map(SCIENTIFIC.fullmatch, texts)):
        texts = [str(float(text)) for text in texts]
    if all(text.endswith(".0") for text in texts):
        texts = [text.removesuffix(".0") for text in texts]
    if all(INTEGER.fullmatch(text) and abs(int(text)) < 2**63 for text in texts):
        return np.array([int(text) for text in texts], np.int64)
    return names


def ids(column: pa.Array, what: str) -> Ids:
    kind = column.type
    if types.is_nested(kind):
        present = is_filled(column)
        try:
            values = to_batch(column.filter(present) if column.null_count else column)
        except BadCell as error:
            position, complaint = error.args
            raise BadCell(np.flatnonzero(present)[position], f"the {what} {complaint}") from None
        if column.null_count and present.any():
            values = batches.take(values, np.maximum(np.cumsum(present) - 1, 0))
        if present.any():
            present &= ~batches.cells_where(np.isnan, values, np.all)
            infinite = present & batches.cells_where(np.isinf, values, np.any)
            refuse(infinite, column, f"the {what} holds an infinite value")
        return Ids(values, present)
    if types.is_integer(kind) or types.is_boolean(kind):
        column = column.cast(pa.int8()) if types.is_boolean(kind) else column
        filled = column.fill_null(0) if column.null_count else column
        return Ids(filled.to_numpy(), is_filled(column))
    if types.is_floating(kind):
        values = column.to_numpy(zero_copy_only=False)
        present, is_whole = ~np.isnan(values), values == np.round(values)
        complaint = f"the {what} {{}} is too large to be exact; store it as an integer or as text"
        refuse(np.abs(values) > np.float64(2**53), column, complaint)
        if np.array_equal(is_whole, present):
            return Ids(np.where(present, values, 0).astype(np.int64), present)
        if what == "observation":
            return Ids(values, present)
        column = pc.if_else(present, column, None)
    names, codes = distinct_text(column, trim=what != "observation")
    order = pc.sort_indices(names).to_numpy()
    rank = np.argsort(order).astype(np.int32)
    present = (pc.binary_length(names).to_numpy() > 0)[codes]
    return Ids(rank[codes], present, names.take(order).to_numpy(zero_copy_only=False))


def distinct_text(column: pa.Array, *, trim: bool) -> tuple[pa.Array, np.ndarray]:
    """The distinct cells as text, with "" for a missing one, and each cell's position there."""
    column = column if types.is_dictionary(column.type) else column.dictionary_encode()
    names = pa.concat_arrays([_as_text(column.dictionary), pa.array([""], pa.large_string())])
    names = names.fill_null("")
    merged = (pc.utf8_trim_whitespace(names) if trim else names).dictionary_encode()
    codes = column.indices.cast(pa.int32()).fill_null(len(names) - 1).to_numpy()
    return merged.dictionary, merged.indices.to_numpy()[codes]


def _as_text(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.large_string())
    except pa.ArrowException:  # bytes that are no text, such as hashes and UUIDs
        cells = [cell.hex() if isinstance(cell, bytes) else cell for cell in column.to_pylist()]
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.large_string())


def is_text(column: Any) -> bool:
    kind = column.type.value_type if types.is_dictionary(column.type) else column.type
    return types.is_string(kind) or types.is_large_string(kind)


def are_lists(column: pa.Array) -> bool:
    return hasattr(column, "value_lengths") and not types.is_map(column.type)


def is_filled(column: pa.Array) -> np.ndarray:
    if is_text(column):
        names, codes = distinct_text(column, trim=True)
        return (pc.binary_length(names).to_numpy() > 0)[codes]
    if column.null_count or types.is_floating(column.type):
        return ~column.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    return np.ones(len(column), bool)


def is_blank(column: pa.Array) -> np.ndarray:
    """Which cells of a column of numbers are empty, or say in words that they are."""
    if not is_text(column):
        return ~is_filled(column)
    names, codes = distinct_text(column, trim=True)
    return np.isin(pc.utf8_lower(names).to_pylist(), [*BLANKS, "none", "n/a", "-"])[codes]


def to_batch(column: pa.Array) -> Batch:
    """Lists as the rows of an array, and structs as dicts. Missing cells are NaN or ""."""
    is_number = types.is_integer(column.type) or types.is_floating(column.type)
    column = column.fill_null("") if is_text(column) else column
    if column.null_count and not is_number:
        refuse(column.is_null().to_numpy(zero_copy_only=False), column, "has a missing part")
    if types.is_struct(column.type) and column.type.num_fields:
        parts = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
        if f"{PART}0" in parts:
            return tuple(map(to_batch, parts.values()))
        return {name: to_batch(parts[name]) for name in sorted(parts)}
    if not types.is_nested(column.type):
        plain = column if is_number or types.is_boolean(column.type) else _as_text(column)
        return plain.to_numpy(zero_copy_only=False)
    if not are_lists(column):
        raise ValueError(f"cells of the type {column.type} are unsupported")
    widths = column.value_lengths().to_numpy()
    width = int(widths[0]) if len(widths) else 1
    refuse(widths == 0, column, "is an empty list")
    refuse(widths != width, column, f"{{}} differs in length from the first, which has {width}")
    try:
        flat = to_batch(column.flatten())
    except BadCell as error:
        raise BadCell(error.args[0] // width, error.args[1]) from None
    if isinstance(flat, dict) or flat.dtype == object:
        return tuple(batches.take(flat, slice(at, None, width)) for at in range(width))
    return flat.reshape(len(column), width, *flat.shape[1:])


def numbers(column: pa.Array, what: str) -> np.ndarray:
    """The cells as numbers, with NaN for any that is not one."""
    if types.is_integer(column.type) or types.is_floating(column.type):
        return column.to_numpy(zero_copy_only=False)
    if types.is_nested(column.type) or types.is_temporal(column.type):
        raise ValueError(f"the {what} column holds {column.type}, not numbers{_if_lists(column)}")
    if not is_text(column):
        return column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    text = pc.if_else(pc.equal(text, ""), None, text)
    try:
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-").fill_null("")
    point, comma = (written_with(mark, text) for mark in ".,")
    advice = "in a CSV file, name the decimal mark with decimal= (--decimal)"
    if (comma & ~point).any():
        complaint = f"has a decimal point, but others have a comma; {advice}"
        refuse(point & ~comma, column, f"the {what} {{}} {complaint}")
    elif np.array_equal(point, comma):
        complaint = f"may have a decimal comma or a thousands comma; {advice}"
        refuse(comma & matching(text, ","), column, f"the {what} {{}} {complaint}")
    text = with_decimal_point(text, "," if (comma & ~point).any() else ".")
    return pc.if_else(point | comma, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)


def _if_lists(column: pa.Array) -> str:
    return "; if each row is an episode, pass sequences=True" * are_lists(column)


def matching(text: pa.Array | pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def written_with(decimal: str, text: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Which cells are numbers if this is the decimal mark. The other may mark thousands."""
    grouped = rf"[1-9]\d{{0,2}}([{',' if decimal == '.' else '.'}{GROUPING}]\d{{3}})+"
    digits = rf"({grouped}|\d+)([{decimal}]\d*)?|[{decimal}]\d+"
    return matching(text, rf"^\s*[-+−]?({digits})([eE][-+]?\d+)?\s*$")


def with_decimal_point(text: Any, decimal: str) -> Any:
    """The text, with the numbers that are `written_with` this mark as plain ones."""
    plain = pc.replace_substring_regex(text, f"[{',' if decimal == '.' else '.'}{GROUPING}]", "")
    return pc.if_else(written_with(decimal, text), pc.replace_substring(plain, decimal, "."), text)


def flags(column: pa.Array, what: str) -> np.ndarray:
    """The cells as booleans. An empty cell is False."""
    if types.is_boolean(column.type):
        return column.fill_null(False).to_numpy(zero_copy_only=False)
    if types.is_nested(column.type):
        raise ValueError(f"the {what} column holds {column.type}, not flags{_if_lists(column)}")
    names, codes = distinct_text(column, trim=True)
    meanings = np.array([FLAGS.get(name.lower(), -1) for name in names.to_pylist()], np.int8)[codes]
    refuse(meanings < 0, column, f"{what} is {{}}, which is neither true nor false")
    return meanings > 0
