"""How a line divides into cells."""

import collections
import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from energybench.errors import InputError
from energybench.power.samples import Ints
from energybench.traces.numbers import is_number
from energybench.traces.stamps import match_stamp

MAX_COLUMNS = 4096
SPACE = " "
SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": SPACE}

# These patterns run in Python's re and in Arrow's RE2.
_UNIT = r"(?:[kmunµ]?(?:Wh|W|J|Ah|A|V|s)|[kMG]?Hz|[AP]M)\b"
_LOOSE_UNIT = rf"(\d) ({_UNIT})"
_NAME = r"[A-Za-z][\w.]*(?: [A-Za-z]\w*){0,3}(?: ?[(\[][^()\[\]]{1,12}[)\]])?"
_VALUE = (
    r'"?\s*[=:]\s*"?(?P<cell>\d{4}-\d\d-\d\d \d[\d:.+Z-]*|[-+]?\d+,\d+(?: ?' + _UNIT + ")?"
    rf'|[^\s,;|"{{}}]+(?: {_UNIT})?)'
)
_PAIR = re.compile(rf"\b(?P<name>{_NAME}){_VALUE}")
_LEADING_STAMP = r"^\[?\s*(?P<cell>(?:\d+[-/.]\d+[-/.]\d+[T ])?\d[\d:.+Z-]*)"


def is_value(cell: str) -> bool:
    return is_number(cell) or bool(match_stamp(cell))


@dataclass(frozen=True)
class Delimited:
    separator: str

    @property
    def name(self) -> str:
        return {mark: name for name, mark in SEPARATORS.items()}.get(self.separator, self.separator)

    def split(self, line: str) -> list[str]:
        if self.separator == SPACE:
            return re.sub(_LOOSE_UNIT, r"\1\2", line.replace('"', "")).split()
        cells = line.split(self.separator)
        if '"' in line and len(line) < csv.field_size_limit():
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        return [cell.strip() for cell in cells]

    def pick(self, lines: Any, wanted: Sequence[int]) -> tuple[dict[int, Any], Ints, Ints]:
        """Return some columns of many lines, and the widths with and without empty last cells."""
        rows = self._split_all(lines)
        offsets = rows.offsets.to_numpy().astype(np.int64)
        cells = pa.concat_arrays([pc.utf8_trim_whitespace(rows.values), pa.array([""])])
        starts, widths = offsets[:-1], np.diff(offsets)
        filled = pc.binary_length(cells).to_numpy() > 0
        reach = np.maximum.accumulate(np.where(filled, np.arange(1, len(cells) + 1), 0))
        columns = {i: cells.take(np.where(i < widths, starts + i, len(cells) - 1)) for i in wanted}
        return columns, widths, np.where(widths, np.maximum(reach[offsets[1:] - 1] - starts, 0), 0)

    def _split_all(self, lines: Any) -> Any:
        if self.separator == SPACE:
            lines = pc.utf8_trim_whitespace(pc.replace_substring(lines, '"', ""))
            return pc.utf8_split_whitespace(pc.replace_substring_regex(lines, _LOOSE_UNIT, r"\1\2"))
        if pc.any(pc.match_substring(lines, '"')).as_py():
            return pa.array(map(self.split, lines.to_pylist()), pa.list_(pa.string()))
        return pc.split_pattern(lines, self.separator)


@dataclass(frozen=True)
class Pairs:
    """Lines such as `t=1.5 power=3W` or `{"t": 1.5, "power": 3}`, perhaps after a time stamp."""

    names: tuple[str, ...]
    patterns: tuple[str, ...]
    name = "name and value pairs"

    def split(self, line: str) -> list[str]:
        found = (re.search(pattern, line) for pattern in self.patterns)
        return [each["cell"] if each else "" for each in found]

    def pick(self, lines: Any, wanted: Sequence[int]) -> tuple[dict[int, Any], Ints, Ints]:
        columns = {
            i: pc.struct_field(pc.extract_regex(lines, self.patterns[i]), "cell").fill_null("")
            for i in wanted
        }
        present = np.all([pc.binary_length(each).to_numpy() for each in columns.values()], axis=0)
        widths = np.where(present, len(self.names), 0)
        return columns, widths, widths


def find_dialect(lines: Sequence[str], separator: str | None) -> Delimited | Pairs:
    """Choose by a sample of the lines that hold digits."""
    sample = [line[:2000] for line in lines if re.search(r"\d", line)][-60:]
    if separator:
        mark = SEPARATORS.get(separator.lower(), separator.replace("\\t", "\t"))
        if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
            names = ", ".join(SEPARATORS)
            raise InputError(f"{separator!r} is no separator", f"give one character, or {names}")
        return Delimited(mark)
    if pairs := _find_pairs(sample):
        return pairs
    shares = {mark: _value_shares(sample, mark) for mark in SEPARATORS.values()}
    shares[SPACE] = [share for share in shares[SPACE] if share >= 0.5]  # less is a line of prose
    most = max(map(len, shares.values()))
    for mark in "\t;|":  # these seldom stand inside a cell, as commas and spaces do
        if shares[mark] and len(shares[mark]) >= most / 2:
            return Delimited(mark)
    return Delimited(SPACE if sum(shares[SPACE]) > 1.3 * sum(shares[","]) else ",")


def _value_shares(lines: Sequence[str], mark: str) -> list[float]:
    """For each line that `mark` divides into numbers, return the share of cells with values."""
    shares = []
    for line in lines:
        cells = Delimited(mark).split(line)
        filled = [cell for cell in cells if cell]
        divided = len(cells) > 1 or mark in ", "
        if divided and any(map(is_number, filled)) and not re.search(r"\d[,;]$", filled[0]):
            shares.append(sum(map(is_value, filled)) / len(filled))
    return shares


def _find_pairs(lines: Sequence[str]) -> Pairs | None:
    counts = collections.Counter(
        name
        for line in lines
        for name in dict.fromkeys(
            found["name"] for found in _PAIR.finditer(line) if is_value(found["cell"])
        )
    )
    names = [name for name, count in counts.items() if count >= max(2, len(lines) / 8)]
    paired = [line for line in lines if any(name in line for name in names)]
    if not names or len(paired) <= len(lines) / 2:
        return None
    patterns = [rf"(?:^|[^\w.]){re.escape(name)}{_VALUE}" for name in names]
    if re.match(_LEADING_STAMP, paired[-1]):
        return Pairs(("time", *names), (_LEADING_STAMP, *patterns))
    return Pairs(tuple(names), tuple(patterns))
