"""Read an instrument's export into a Trace."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from energybench.errors import InputError
from energybench.power.meter import Notice
from energybench.traces.body import Body
from energybench.traces.header import HEAD_LINES
from energybench.traces.options import Kind, TraceOptions
from energybench.traces.points import Points, to_points
from energybench.traces.preamble import stated_rows
from energybench.traces.series import choose_series
from energybench.traces.signal import apparent_power, choose_signal
from energybench.traces.source import CHUNK_BYTES, Progress, open_source
from energybench.traces.table import find_layout
from energybench.traces.timebase import choose_timebase
from energybench.traces.trace import ReadAs, Trace


def read_trace(
    path: Path | str, options: TraceOptions | None = None, progress: Progress | None = None
) -> Trace:
    """Read a file, or standard input for "-". Raise InputError where it cannot be trusted."""
    options = options or TraceOptions()
    notices: list[Notice] = []
    with open_source(Path(path), options.sheet, progress) as source:
        head = _head(source.chunks)
        lines = b"".join(head).split(b"\n", HEAD_LINES)[:HEAD_LINES]
        layout = find_layout([line.decode() for line in lines], options)
        series = choose_series(layout, options.where)
        timebase = choose_timebase(layout, options, notices)
        taken = [*timebase.columns.values(), *(series or ())[:1]]
        signal = choose_signal(layout, taken, options, notices)
        body = Body(layout, timebase, signal, series, notices)
        rest = b"".join(head).split(b"\n", layout.start)[-1]
        whole, end, last = rest.rpartition(b"\n")
        for chunk in filter(None, itertools.chain([whole + end, last], source.chunks)):
            body.read(chunk)
    _report_lines(body)
    points = to_points(body)
    return Trace(
        time_s=points.time_s,
        value=points.value,
        kind=Kind.COUNTER if signal.is_amount else points.row_kind,
        samples=body.rows,
        step_s=points.step_s,
        read_as=_describe(body, points, source.encoding),
        warnings=tuple(dict.fromkeys(notices)),
    )


def _head(chunks: Iterator[bytes]) -> list[bytes]:
    head = []
    for chunk in chunks:
        head.append(chunk)
        if sum(map(len, head)) > CHUNK_BYTES / 2:
            break
    return head


def _report_lines(body: Body) -> None:
    """Refuse a file that is mostly holes, and flag one that has any."""
    lost = (body.missing, body.unreadable, body.broken_tail)
    worst = max(lost, key=lambda tally: tally.count)
    if worst.count and (body.rows < 2 or body.missing.count + body.broken_tail.count > body.rows):
        raise InputError(
            f"only {body.rows:,} rows can be read, and not {worst}",
            "check --column, --decimal and --separator, or export the recording again",
        )
    if body.rows < 2:
        raise InputError(
            f"the file has {'one row' if body.rows else 'no rows'} of readings",
            "check --where" if body.series else "energy needs at least two",
        )
    stated = stated_rows(body.layout.preamble) or 0
    for code, doubt, message in (
        ("missing", body.missing.count, f"no reading in {body.missing}: treated as a gap"),
        ("skipped", body.unreadable.count, f"skipped {body.unreadable}: not rows of the table"),
        ("truncated", body.broken_tail.count, f"left out {body.broken_tail}: cut short or damaged"),
        (
            "truncated",
            stated > body.rows + body.missing.count,
            f"the preamble announces {stated:,} rows, and the file has {body.rows:,}",
        ),
    ):
        if doubt:
            body.notices.append(Notice(code, message))
    for watch in body.codes.values():
        body.notices += watch.notices()
    body.notices += apparent_power(body.signal, body.least_volts if body.signal.voltage else 0)


def _describe(body: Body, points: Points, encoding: str) -> ReadAs:
    base, channels = body.timebase, body.signal.channels
    columns = base.columns | {role: channel.column for role, channel in channels.items()}
    units = {"time": base.unit} | {role: channel.unit for role, channel in channels.items()}
    return ReadAs(
        encoding=encoding,
        separator=body.layout.dialect.name,
        decimal=body.notations[body.signal.main.column].decimal or ".",
        header_line=body.layout.header_line,
        columns={role: column.name for role, column in columns.items()},
        units={role: unit.symbol for role, unit in units.items() if unit},
        time=base.description + (f" ({points.date_order})" if points.date_order else ""),
        formula=body.signal.formula,
        kind=points.row_kind,
        kind_from=points.kind_from,
        skipped_lines=sum(
            tally.count for tally in (body.missing, body.unreadable, body.trailer, body.broken_tail)
        ),
    )
