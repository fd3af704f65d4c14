"""Read times, and tell how long a pause may last."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from decoders.sources.options import spelled
from decoders.sources.tables import cells

ADVICE = (
    f"describe the times with {spelled('time_format')}, as in '%d/%m/%Y %H:%M', "
    "or keep the order of the rows with time=False (--time '')"
)
CLOCK = r"^\d\d?:\d\d"
YEAR_LAST = r"^(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<year>\d{4})\b"
SHORT_YEAR = r"^\d\d?[-/.]\d\d?[-/.]\d\d?\b"
# Common spellings, and their ISO 8601 forms, which PyArrow parses far quicker than dateutil.
RESPELLINGS = {
    r"^(\d{4})[/.](\d\d?)[/.](\d\d?)\b": r"\1-\2-\3",
    r"^(\d{4})-(\d)-": r"\1-0\2-",
    r"^(\d{4}-\d\d)-(\d)\b": r"\1-0\2",
    r"^(\d{4}-\d\d-\d\d) (\d):": r"\1 0\2:",
    r"(:\d\d),(\d)": r"\1.\2",
    r" ?(UTC|GMT)$": "Z",
    r" ([-+]\d\d:?\d\d)$": r"\1",
}


def parse(column: pa.Array, time_format: str | None) -> pa.Array:
    """The cells as numbers, as timestamps, or as durations if they have no date."""
    if types.is_null(column.type) or types.is_temporal(column.type):
        return _in_nanoseconds(column)
    if time_format is None and not cells.is_text(column):
        return column if types.is_integer(column.type) else _numbers(column)
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    text = pc.if_else(pc.equal(text, ""), None, text)
    if text.null_count == len(text):
        return pa.nulls(len(text))
    if time_format is not None:
        complaint = f"does not have the format {time_format!r}"
        return _one_by_one(text, text, lambda t: datetime.strptime(t, time_format), complaint)
    if (times := _cast(text, pa.int64())) is not None:
        return times
    first = text.drop_null()[0].as_py()
    if re.match(cells.NUMBER, first.replace("−", "-")) or re.match(cells.COMMA_NUMBER, first):
        return _numbers(text)
    if re.match(CLOCK, first):
        dated = pc.if_else(cells.matching(text, CLOCK), text, "?")
        dated = pc.utf8_replace_slice(pc.if_else(text.is_null(), None, dated), 0, 0, "1970-01-01 ")
        return _in_nanoseconds(_dates(dated, text)).view(pa.duration("ns"))
    return _dates(text, text)


def _in_nanoseconds(column: pa.Array) -> pa.Array:
    if types.is_null(column.type):
        return column
    if types.is_time(column.type):
        return column.cast(pa.time64("ns")).view(pa.duration("ns"))
    unit = pa.duration if types.is_duration(column.type) else pa.timestamp
    with suppress(pa.ArrowInvalid):
        return column.cast(unit("ns"))
    return column.cast(unit("us"))  # nanoseconds span less than 600 years


def _numbers(column: pa.Array) -> pa.Array:
    values, is_filled = cells.numbers(column, "time"), cells.is_filled(column)
    complaint = f"the time {{}} is not a number like the rest; {ADVICE}"
    cells.refuse(is_filled & ~np.isfinite(values), column, complaint)
    return pa.array(values, mask=~is_filled)


def _cast(text: pa.Array, *kinds: pa.DataType) -> pa.Array | None:
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            text[:100].cast(kind)  # failing on every cell would be slow
            return text.cast(kind)
    return None


def _dates(text: pa.Array, typed: pa.Array) -> pa.Array:
    kinds = pa.timestamp("ns", "UTC"), pa.timestamp("ns")
    if (times := _cast(text, *kinds)) is None:
        text = _year_first(text)
        for spelling, iso in RESPELLINGS.items():
            text = pc.replace_substring_regex(text, spelling, iso)
        times = _cast(text, *kinds)
    if times is None:
        return _one_by_one(text, typed, _any_date, "is not a number or a date")
    return _in_nanoseconds(times)


def _year_first(text: pa.Array) -> pa.Array:
    """Reorder 31/01/2024 or 01/31/2024, if the column shows which number is the day."""
    complaint = f"the time {{}} does not show which number is the day; {ADVICE}"
    cells.refuse(cells.matching(text, SHORT_YEAR), text, complaint)
    if not (is_year_last := cells.matching(text, YEAR_LAST)).any():
        return text
    parts = pc.extract_regex(text.filter(is_year_last), YEAR_LAST).flatten()
    day_first, day_second = (pc.max(part.cast(pa.int8())).as_py() > 12 for part in parts[:2])
    if day_first == day_second:
        cells.refuse(is_year_last, text, complaint)
    return pc.replace_substring_regex(text, YEAR_LAST, r"\3-\2-\1" if day_first else r"\3-\1-\2")


def _any_date(text: str) -> datetime:
    from dateutil.parser import parse

    def offset_of(zone: str | None, offset: int | None) -> int | None:
        if zone and offset is None:
            raise ValueError("names such as CST stand for several zones")
        return offset

    if len(text) > 100 or not re.search(r"\d{4}", text):
        raise ValueError("it has no year")
    return parse(text, default=datetime(2000, 1, 1), tzinfos=offset_of)


def _one_by_one(
    text: pa.Array, typed: pa.Array, parser: Callable[[str], datetime], complaint: str
) -> pa.Array:
    coded = text.dictionary_encode()
    codes = coded.indices.fill_null(-1).to_numpy()
    found = []
    for code, cell in enumerate(coded.dictionary.to_pylist()):
        try:
            time = parser(cell)
            found.append(time if time.tzinfo is None else time.astimezone(UTC))
        except (ValueError, ArithmeticError, re.error):
            cells.refuse(codes == code, typed, f"the time {{}} {complaint}; {ADVICE}")
        if (found[-1].tzinfo is None) != (found[0].tzinfo is None):
            cells.refuse(codes == code, typed, "of the time {} and the first, only one has a zone")
    return _in_nanoseconds(pa.array(found, pa.timestamp("us")).take(coded.indices))


def sortable(times: pa.Array) -> np.ndarray:
    """Numbers that sort like times from `parse`."""
    if times.null_count:
        cells.refuse(~cells.is_filled(times), times, "the time is missing")
    is_number = types.is_integer(times.type) or types.is_floating(times.type)
    return (times if is_number else times.cast(pa.int64())).to_numpy()


def expiry(times: pa.Array, gap: timedelta | float) -> pa.Array:
    """For each of the times from `parse`, the latest that would still belong to its session."""
    if types.is_null(times.type):
        return times
    seconds = gap.total_seconds() if isinstance(gap, timedelta) else gap
    if types.is_temporal(times.type):
        ticks = round(seconds * (1e9 if times.type.unit == "ns" else 1e6))
        return pc.add(times, pa.scalar(min(ticks, 2**61), pa.duration(times.type.unit)))
    values = times.to_numpy(zero_copy_only=False).astype(float)
    # As seconds since 1970, these would be after the year 5000, so they count smaller units.
    scale = 1000.0 ** np.digitize(values, [1e11, 1e14, 1e17]) if isinstance(gap, timedelta) else 1
    return pa.array(values + seconds * scale, from_pandas=True)


def lack_a_unit(times: pa.Array) -> bool:
    """Whether they are numbers too small to count seconds, or parts of them, since 1970."""
    is_number = types.is_integer(times.type) or types.is_floating(times.type)
    return is_number and times.null_count < len(times) and pc.min(times).as_py() < 1e8


def may_be_durations(times: pa.Array) -> bool:
    return types.is_duration(times.type) or lack_a_unit(times)
