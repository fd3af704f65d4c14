"""Read times, and tell how long a pause may last."""

import re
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
YEAR_LAST = r"^(?P<first>\d\d?)[-/. ](?P<second>\d\d?)[-/. ](?P<year>\d{4})\b"
SHORT_YEAR = r"^\d\d?[-/.]\d\d?[-/.]\d\d?\b"
MONTHS = "jan(uary)? feb(ruary)? mar(ch)? apr(il)? may june? july? aug(ust)? sep(t|tember)? \
oct(ober)? nov(ember)? dec(ember)?"
# Spellings that have only one meaning, and the steps that take each to ISO 8601, in this order.
WORDS = {
    r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+| \(.*\)$": "",
    r"(\d)(st|nd|rd|th)\b( of)?": r"\1",
    r"^(\d\d)([a-zA-Z]{3})(\d{4})": r"\1 \2 \3",
    r"(?i)([ap])\.m\.": r"\1m",
    r"(\d)h(\d\d)": r"\1:\2",
    r"(\d)t(\d)": r"\1T\2",
    **{rf"(?i)\b{name}\b\.?": f"<{at}>" for at, name in enumerate(MONTHS.split(), 1)},
    r"^(<\d+> +\d\d?) (\d\d?:.*) (\d{4})$": r"\1 \3 \2",
    r"^<(\d+)>[-/ ]+(\d\d?)[-/, ]+(\d{4})": r"\3-\1-\2",
    r"^(\d\d?)[-/. ]+<(\d+)>[-/, ]+(\d{4})": r"\3-\2-\1",
    r"^(\d{4})[-/ ]<(\d+)>[-/ ]": r"\1-\2-",
    r"^<(\d+)>[-, ]+(\d{4})$": r"\2-\1",
    r"(?i) (\d\d?) ?([ap]m)\b": r" \1:00 \2",
    r"(?i)([ T])12(:[\d:.,]+\s?[ap]m)": r"\100\2",
    r"(?i)[\s\x{202f}]?[ap]m\b": "",
    r" ?(UTC|GMT) ?([-+])": r"\2",
    r" ?(UTC|GMT|[Zz])$": "Z",
}
DIGITS = {
    r"^(\d{4})(\d\d)(\d\d)[T ](\d\d):?(\d\d)": r"\1-\2-\3 \4:\5",
    r"( \d\d:\d\d)(\d\d)": r"\1:\2",
    r":(\d)\b": r":0\1",
    r"^(\d{4})[-/](\d\d?)$": r"\1-\2-1",
    r"^(\d{4})[/.](\d\d?)[/.](\d\d?)": r"\1-\2-\3",
    r"^(\d{4})-(\d)-": r"\1-0\2-",
    r"^(\d{4}-\d\d)-(\d)\b": r"\1-0\2",
    r"^(\d{4}-\d\d-\d\d)(?: at |[T,: ]+)0?(\d):": r"\1 0\2:",
    r"^(\d{4}-\d\d-\d\d)(?: at |[,: ]+)(\d)": r"\1 \2",
    r"(:\d\d)[.,](\d{1,9})\d*": r"\1.\2",
    r"(:[\d.]+) ?([-+])(\d)(:?\d\d)?$": r"\1\20\3\4",
    r" ([-+]\d\d(:?\d\d)?)$": r"\1",
}
# Nanoseconds span less than 600 years.
KINDS = [pa.timestamp(unit, zone) for unit in ("ns", "us") for zone in ("UTC", None)]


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
        return _formatted(text, time_format)
    if (times := _cast(text, pa.int64())) is not None:
        return times
    first = text.drop_null()[:1]
    if any(cells.written_with(mark, first)[0] for mark in ".,"):
        return _numbers(text)
    if re.match(CLOCK, first[0].as_py()):
        dated = pc.if_else(cells.matching(text, CLOCK), text, "?")
        dated = pc.utf8_replace_slice(pc.if_else(text.is_null(), None, dated), 0, 0, "1970-01-01 ")
        return _dates(dated, text).view(pa.duration("ns"))
    return _dates(text, text)


def _in_nanoseconds(column: pa.Array) -> pa.Array:
    if types.is_null(column.type):
        return column
    if types.is_time(column.type):
        return column.cast(pa.time64("ns")).view(pa.duration("ns"))
    unit = pa.duration if types.is_duration(column.type) else pa.timestamp
    with suppress(pa.ArrowInvalid):
        return column.cast(unit("ns"))
    return column.cast(unit("us"))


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
    if (times := _cast(text, *KINDS)) is not None:
        return _in_nanoseconds(times)
    is_afternoon = cells.matching(text, r"(?i)p\.?m\b") & ~cells.matching(text, r" (1[3-9]|2\d):")
    if cells.matching(text, "[a-zA-Z]").any():
        text = _respelled(text, WORDS)
    text = _respelled(_year_first(text), DIGITS)
    if (times := _cast(text, *KINDS)) is None:
        good, bad = 0, len(text)  # the lengths of a prefix that has one format, and of one without
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (good, middle) if _cast(text[:middle], *KINDS) is None else (middle, bad)
        complaint = "is not a number or a date"
        if _cast(text[good:bad], *KINDS) is not None:
            complaint = "differs from the first: only one has a zone"
        cells.refuse(np.arange(len(text)) == good, typed, f"the time {{}} {complaint}; {ADVICE}")
    return _in_nanoseconds(pc.add(times, is_afternoon * np.timedelta64(12 * 3600, "s")))


def _respelled(text: pa.Array, spellings: dict[str, str]) -> pa.Array:
    for spelling, plainer in spellings.items():
        text = pc.replace_substring_regex(text, spelling, plainer)
    return text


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


def _formatted(text: pa.Array, time_format: str) -> pa.Array:
    coded = text.dictionary_encode()
    found = []
    for code, cell in enumerate(coded.dictionary.to_pylist()):
        try:
            time = datetime.strptime(cell, time_format)
            found.append(time if time.tzinfo is None else time.astimezone(UTC))
        except (ValueError, ArithmeticError, re.error):
            complaint = f"the time {{}} does not have the format {time_format!r}; {ADVICE}"
            cells.refuse(coded.indices.fill_null(-1).to_numpy() == code, text, complaint)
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
