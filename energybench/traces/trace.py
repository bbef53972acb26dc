"""A recording in SI units, and how it was read."""

from dataclasses import dataclass

from energybench.power.meter import Notice
from energybench.power.samples import Floats
from energybench.traces.options import Kind


@dataclass(frozen=True, kw_only=True)
class ReadAs:
    """Every decision that the reader made."""

    encoding: str
    separator: str
    decimal: str
    header_line: int | None
    columns: dict[str, str]  # by role: time, date, index, power, energy, current, charge, voltage…
    units: dict[str, str]  # by role
    time: str  # in words
    formula: str  # in words
    kind: Kind
    kind_from: str  # in words
    skipped_lines: int  # after the header, and neither blank nor a repeat of it


@dataclass(frozen=True, kw_only=True)
class Trace:
    """At least two finite points, in order of time. Two points may share a time.

    Where the file tells when its first interval began, that moment is an added first point.
    Energy per interval is summed into a counter, so `kind` may differ from `read_as.kind`.
    """

    time_s: Floats  # the first is 0
    value: Floats  # watts, or for a counter the joules since the first point
    kind: Kind
    samples: int  # the rows behind the points
    step_s: float  # the usual spacing
    read_as: ReadAs
    warnings: tuple[Notice, ...]

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1])
