"""Find the table in the first lines of a file, and divide its rows into columns."""

import collections
import re
from collections.abc import Sequence

from energybench.errors import InputError
from energybench.traces.dialect import MAX_COLUMNS, Delimited, Pairs, find_dialect, is_value
from energybench.traces.header import Row, Shape, heading_lines, read_names, trimmed
from energybench.traces.layout import Column, Layout
from energybench.traces.names import interpret
from energybench.traces.numbers import is_number, written_unit
from energybench.traces.options import TraceOptions


def find_layout(lines: list[str], options: TraceOptions) -> Layout:
    if not any(line.strip() for line in lines):
        raise InputError("the file is empty", "export the recording again")
    dialect = find_dialect(lines, options.separator)
    if isinstance(dialect, Delimited):
        _check_width(lines, dialect)
    rows = [dialect.split(line) for line in lines]
    shape = Shape(rows)
    above: list[int] = []
    extra: list[str] = []
    if isinstance(dialect, Pairs):
        data = [row for row in rows if any(row)]
        first, names = rows.index(data[0]), list(dialect.names)
    else:
        first = shape.first_row(rows)
        data = [row for row in rows[first:] if shape.is_data(row)]
        above = heading_lines(rows, first, shape)
        names, extra = read_names(lines, rows, above, dialect, data[0])
    spans = _spans(names, data, dialect, options)
    names = names or _labels(data)
    columns = [_column(names, number, span, data) for number, span in enumerate(spans)]
    start = above[-1] + 1 if above else first
    return Layout(
        dialect=dialect,
        columns=columns,
        header_line=above[0] + 1 if above else None,
        start=start,
        width=shape.width,
        min_width=min(shape.width, shape.values[-1] + 1),
        max_width=max(spans[-1][-1] + 1, len(names)),
        headings=frozenset(lines[number].strip() for number in above),
        preamble=lines[: above[0] if above else first] + extra,
    )


def _check_width(lines: Sequence[str], dialect: Delimited) -> None:
    for line in lines:
        if line.count(dialect.separator) >= MAX_COLUMNS and len(dialect.split(line)) > MAX_COLUMNS:
            raise InputError(
                f"the file is over the limit of {MAX_COLUMNS:,} columns",
                "export fewer columns, and one sample a line",
            )


def _spans(
    names: Row, data: Sequence[Row], dialect: Delimited | Pairs, options: TraceOptions
) -> list[tuple[int, ...]]:
    """Return the fields of each column."""
    width = collections.Counter(len(trimmed(row)) for row in data).most_common(1)[0][0]
    rows = [row for row in data if len(trimmed(row)) == width][-50:]
    single: list[tuple[int, ...]] = [(i,) for i in range(max(width, len(names)))]
    commas = dialect == Delimited(",") and options.decimal != "."
    paired = _paired_fields(rows, width) if commas else []
    if not names:
        padded = paired and any(re.fullmatch(r"0\d+", row[paired[-1][-1]]) for row in rows)
        return paired if paired and (padded or options.decimal) else single
    if not any(map(is_number, rows[-1][len(names) :])):
        return single
    if len(paired) == len(names):
        return paired
    if (options.column or "").isdigit() and not commas:
        return single
    raise InputError(
        f"the header has {len(names)} names, but rows have {width} fields"
        + ", so some commas may be decimal marks" * commas,
        "export it with a name for each column, and with decimal points; if each field is a "
        "whole value, give --decimal . and --column with the field's number",
    )


def _paired_fields(rows: Sequence[Row], width: int) -> list[tuple[int, ...]]:
    """Pair up the fields as if each number held a comma. Return nothing if they do not pair."""
    spans: list[tuple[int, ...]] = []
    place = 0
    while place < width:
        if not any(is_number(row[place]) for row in rows):
            spans.append((place,))
        elif place + 1 < width and all(
            re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)? ?[^\W\d]*", ",".join(row[place : place + 2]))
            for row in rows
        ):
            spans.append((place, place + 1))
        else:
            return []
        place += len(spans[-1])
    return spans


def _labels(data: Sequence[Row]) -> Row:
    """Name the columns of rows such as "Time,12:00:01,Watts,3.5" by the field before each."""
    rows = [row for row in data if len(row) == len(data[0])]
    names = [""] * len(data[0])
    for place, label in enumerate(data[0][:-1]):
        if label and not is_value(label) and all(row[place] == label for row in rows):
            names[place + 1] = label.rstrip(":=")
    return names


def _column(names: Row, number: int, span: tuple[int, ...], data: Sequence[Row]) -> Column:
    name = " ".join(names[number].split()) if number < len(names) else ""
    cells = [",".join(row[span[0] : span[-1] + 1]) for row in data]
    meaning = interpret(name)
    if not meaning.unit and (unit := written_unit(cells)):
        meaning = interpret(f"{name} ({unit})")
    return Column(name or f"column {number + 1}", bool(name), span, cells, meaning)
