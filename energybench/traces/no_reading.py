"""Spot the numbers that loggers write where they have no reading."""

import math
from dataclasses import dataclass

import numpy as np

from energybench.power.meter import Notice
from energybench.power.samples import Floats
from energybench.traces.options import Kind

_NINES = [sign * (10**digits - 1) for digits in range(2, 8) for sign in (-1, 1)]
_CODES = frozenset([-1, *_NINES, -(2**15), 2**15 - 1, 2**16 - 1, -(2**31), 2**31 - 1, 2**32 - 1])
_ROWS_TO_TELL = 10
_SAMPLED_ROWS = 100_000
_MOST_ZEROS = 1 / 3  # of the rows; more are a load that is switched off
_NEAR_STEPS = 2.5
_FAR_STEPS = 10


@dataclass
class CodeWatch:
    """Keeps the usual codes apart from the range of all other readings, as they are written."""

    low: float = math.inf
    high: float = -math.inf
    seen: frozenset[float] = frozenset()

    def add(self, readings: Floats) -> None:
        while len(readings):
            low, high = float(np.fmin.reduce(readings)), float(np.fmax.reduce(readings))
            if not (codes := {low, high} & _CODES):
                self.low, self.high = min(self.low, low), max(self.high, high)
                return
            self.seen |= codes
            readings = readings[~np.isin(readings, list(codes))]

    def notices(self) -> list[Notice]:
        reach = 2 * max(abs(self.low), abs(self.high))
        return [
            Notice(
                "no-reading",
                f"{code:.0f} is counted as a reading, though the others lie from {self.low:g} to "
                f"{self.high:g}; if it stands for none, give --no-reading={code:.0f}",
            )
            for code in sorted(self.seen)
            if self.low <= self.high and (code < 0 <= self.low or abs(code) > reach)
        ]


def doubt_zeros(value: Floats, kind: Kind) -> list[Notice]:
    """Warn of zeros that stand apart. A true zero has neighbours one step of the meter away."""
    zeros = len(value) - np.count_nonzero(value)
    if not zeros or len(value) < _ROWS_TO_TELL or zeros > _MOST_ZEROS * len(value):
        return []
    if kind is Kind.COUNTER:  # a later zero is a fall, and is refused
        counted = value[zeros : zeros + _SAMPLED_ROWS]
        apart = not value[0] and counted[0] > _FAR_STEPS * np.diff(counted).max() > 0
    else:
        levels = np.unique(np.abs(value[:: len(value) // _SAMPLED_ROWS + 1]))
        levels = levels[levels > 0]
        apart = len(levels) < 3 or levels[0] > _NEAR_STEPS * np.diff(levels).min()
    message = (
        f"0 is counted as a reading in {zeros:,} of {len(value):,} rows, though no other comes "
        "near it; if it stands for none, give --no-reading=0"
    )
    return [Notice("no-reading", message)] if apart else []
