"""Where a file's table is, and what its columns are."""

import itertools
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from energybench.errors import InputError
from energybench.spelling import suggest
from energybench.traces.dialect import Delimited, Pairs
from energybench.traces.names import INDEXES, Meaning
from energybench.traces.numbers import is_missing, is_number, parse_number


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    named: bool
    fields: tuple[int, ...]  # two, where a comma is both separator and decimal mark
    cells: list[str]  # its first values
    meaning: Meaning

    @property
    def is_numeric(self) -> bool:
        filled = [cell for cell in self.cells if not is_missing(cell)][-20:]
        used = self.named or sum(map(bool, self.cells)) > len(self.cells) / 2
        return used and sum(map(is_number, filled)) >= len(filled) / 2

    @property
    def counts_rows(self) -> bool:
        numbers = [parse_number(cell, ",") for cell in self.cells[:50]]
        if any(map(math.isnan, numbers)):
            numbers = [parse_number(cell, ".") for cell in self.cells[:50]]
        ones = sum(after - before == 1 for before, after in itertools.pairwise(numbers))
        return not self.meaning.unit and ones > (len(numbers) - 1) / 2

    @property
    def is_index(self) -> bool:
        return bool(self.meaning.words & INDEXES) and self.counts_rows


@dataclass(frozen=True)
class Layout:
    dialect: Delimited | Pairs
    columns: list[Column]
    header_line: int | None
    start: int  # the number of lines before the body
    width: int  # the usual number of fields
    min_width: int
    max_width: int  # not counting empty last fields
    headings: frozenset[str]  # lines that may recur
    preamble: list[str]

    def find(self, wanted: str) -> Column:
        """Return the column with this name, this number, or this part of a name."""
        key = _key(wanted)
        for found in (
            [each for each in self.columns if each.name == wanted],
            [each for each in self.columns if _key(each.name) == key],
            [each for number, each in enumerate(self.columns, 1) if str(number) == key],
            [each for each in self.columns if key and key in _key(each.name)],
        ):
            if len(found) == 1:
                return found[0]
            if found:
                raise InputError(
                    f"{wanted!r} fits several columns: {self.listed(found)}",
                    "give the whole name, or the column's number",
                )
        names = [column.name for column in self.columns]
        raise InputError(f"there is no column {wanted!r}", suggest(wanted, names))

    def listed(self, columns: Sequence[Column], most: int = 24) -> str:
        texts = [f"{self.columns.index(each) + 1}: {each.name[:80]!r}" for each in columns[:most]]
        return ", ".join(texts) + (f" and {len(columns) - most} more" if columns[most:] else "")


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
