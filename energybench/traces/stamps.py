"""Dates and clock times, parsed by the million.

Cells that differ only in their digits share a template. A regular expression finds the fields of
each template once, and numpy reads the digits at those places.
"""

import calendar
import datetime
import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from energybench.power.samples import Floats, Ints
from energybench.traces.arrow import as_numpy

DAY_S = 86400
ORDERS = ("ymd", "dmy", "mdy")

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = rf"(?:{_MONTHS.replace(' ', '|')})[a-z]*\.?"
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    r"(?:(?P<a>\d{4}|\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark)(?P<c>\d{4}|\d\d?)"
    r"|(?P<y0>\d{4})(?P<m0>\d\d)(?P<d0>\d\d)(?=[T_ ]\d)"
    rf"|(?P<d1>\d\d?)[-/ ](?P<m1>{_MONTH})[-/ ](?P<y1>\d{{4}}|\d\d)"
    rf"|(?P<m2>{_MONTH}) +(?P<d2>\d\d?),?(?: (?P<y2>\d{{4}}))?)"
)
_CLOCK = (
    r"(?P<hour>\d{1,4}):(?P<minute>\d\d?)(?::(?P<second>\d\d?))?"
    r"(?:[.,](?P<fraction>\d{1,9})|:(?P<milli>\d{1,3}))?[ \u00a0\u202f]?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|[a-z]{1,3}t)?"
    r" ?(?:(?P<sign>[-+])(?P<zone_h>\d\d):?(?P<zone_m>\d\d)?)?(?: (?P<y3>\d{4}))?"
)
STAMP = re.compile(
    rf"\[?(?:{_DATE}(?:(?:,? +|[T_])(?=\d+:)|\]?$))?(?:{_CLOCK})?\]?", re.IGNORECASE | re.ASCII
)
# A name does not fix a zone, but only differences matter, and summer time is an hour ahead.
_SUMMER = re.compile(r"[a-z]{1,2}dt|[cemw]est|bst", re.IGNORECASE)
_ZEROED = bytes.maketrans(b"123456789", b"000000000")


@functools.lru_cache(4096)
def match_stamp(cell: str) -> re.Match[str] | None:
    found = STAMP.fullmatch(cell) if len(cell) < 64 else None
    return found if found and (found["hour"] or has_date(found)) else None


def has_date(found: re.Match[str]) -> bool:
    return any(found[name] for name in ("a", "d0", "d1", "d2"))


def parse_stamps(cells: Any, short_clock_s: float, counted_digits: int = 0) -> tuple[Ints, Floats]:
    """Return each cell's date code (0 for none) and its seconds into that day (NaN if bad).

    `short_clock_s` is what the last field of a bare "12:34" counts. A fraction that is shorter
    than `counted_digits` lacks zeros in front.
    """
    dates, seconds = np.zeros(len(cells), np.int64), np.full(len(cells), np.nan)
    for template, rows, digits in _by_template(cells):
        if found := match_stamp(template):
            fields = _Fields(found, digits)
            dates[rows] = fields.date_code()
            seconds[rows] = fields.seconds(short_clock_s, counted_digits)
    return dates, seconds


def _by_template(cells: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield each template, its rows, and their bytes as a matrix with one cell a row."""
    _, offsets, data = cells.buffers()
    if not len(cells) or not data:
        return
    starts = np.frombuffer(offsets, np.int32)[cells.offset :][: len(cells) + 1]
    codes, widths = np.frombuffer(data, np.uint8), np.diff(starts)
    zeroed = data.to_pybytes().translate(_ZEROED)
    first = zeroed[starts[0] : starts[1]]
    if (widths == len(first)).all() and zeroed.startswith(first * len(cells), starts[0]):
        matrix = codes[starts[0] : starts[-1]].reshape(len(cells), len(first))
        yield first.decode(), slice(None), matrix
        return
    templates = pa.StringArray.from_buffers(
        len(cells), offsets, pa.py_buffer(zeroed), offset=cells.offset
    ).dictionary_encode()
    which = as_numpy(templates.indices)
    for number, template in enumerate(templates.dictionary.to_pylist()):
        if match_stamp(template):
            rows = np.flatnonzero(which == number)
            yield template, rows, sliding_window_view(codes, widths[rows[0]])[starts[rows]]


class _Fields:
    """The fields of the cells that share one template."""

    def __init__(self, found: re.Match[str], matrix: Any) -> None:
        self._found, self._matrix = found, matrix

    def __getitem__(self, name: str) -> Any:
        if not (text := self._found[name]):
            return 0
        if text[0].isalpha():
            return _MONTHS.split().index(text[:3].lower()) + 1
        start = len(self._found.string[: self._found.start(name)].encode())
        number = self._matrix[:, start].astype(np.int64)
        for place in range(start + 1, start + len(text)):
            number *= 10
            number += self._matrix[:, place]
        number -= ord("0") * int("1" * len(text))
        return number

    def date_code(self) -> Any:
        """Pack the three fields as written, since only the whole file tells their order."""
        if self._found["a"]:
            return (self["a"] * 10**4 + self["b"]) * 10**4 + self["c"]
        for form in "012":
            if self._found[f"d{form}"]:
                year = self[f"y{form}"] + self["y3"]
                year = np.where(year < 100, year + 2000, year)
                return (year * 10**4 + self[f"m{form}"]) * 10**4 + self[f"d{form}"]
        return 0

    def seconds(self, short_clock_s: float, counted_digits: int) -> Any:
        found = self._found
        hour, minute, second = self["hour"], self["minute"], self["second"]
        if found["half"]:
            hour = hour % 12 + (12 if found["half"].lower() == "pm" else 0)
        digits = max(len(found["fraction"] or ""), counted_digits)
        fraction = self["fraction"] / 10**digits + self["milli"] / 1000
        if found["second"] or found["half"] or has_date(found):
            total = hour * 3600 + minute * 60 + second + fraction
        else:
            total = (hour * 60 + minute + fraction) * (1 if found["fraction"] else short_clock_s)
        zone_s = (self["zone_h"] * 60 + self["zone_m"]) * (-60 if found["sign"] == "-" else 60)
        if not found["sign"] and _SUMMER.fullmatch(found["zone"] or ""):
            zone_s = 3600
        return np.where((minute < 60) & (second <= 60), total - zone_s, np.nan)


def day_number(code: int, order: str) -> int | None:
    """Return the ordinal of a date code, or None if it is no date in that order."""
    field = dict(zip(order, (code // 10**8, code // 10**4 % 10**4, code % 10**4), strict=True))
    year = field["y"] + 2000 if field["y"] < 100 else field["y"]
    if not 1 <= field["m"] <= 12 or not 1 <= field["d"] <= calendar.monthrange(year, field["m"])[1]:
        return None
    return datetime.date(year, field["m"], field["d"]).toordinal()
