"""Ratios that hold on a noisy machine: the median of interleaved rounds, with its interval."""

import math
import random
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from scipy.stats import binom

ROUNDS = 61


@dataclass(frozen=True)
class Row:
    """One figure. It misses only if its whole interval is on the wrong side of a limit."""

    name: str
    value: float
    unit: str = "×"
    interval: tuple[float, float] | None = None
    at_most: float | None = None
    at_least: float | None = None
    why_none: str = ""  # printed in place of a figure that could not be taken

    @property
    def missed(self) -> bool:
        low, high = self.interval or (self.value, self.value)
        too_high = self.at_most is not None and low > self.at_most
        return too_high or (self.at_least is not None and high < self.at_least)


def no_figure(name: str, why: str) -> Row:
    return Row(name, math.nan, why_none=why)


def median_row(name: str, values: Sequence[float], at_most: float | None = None) -> Row:
    """Give the median, and its distribution-free 95% interval from the order statistics."""
    ordered = sorted(values)
    rank = max(int(binom.ppf(0.025, len(ordered), 0.5)) - 1, 0)
    interval = (ordered[rank], ordered[-1 - rank])
    return Row(name, statistics.median(ordered), interval=interval, at_most=at_most)


def against(
    title: str,
    reference: Callable[[], object],
    contenders: Mapping[str, Callable[[], object]],
    limits: Mapping[str, float] | None = None,
    clock: Callable[[], float] = time.process_time,
) -> list[Row]:
    """Time each contender over the reference, and the reference over itself as a control."""
    calls = {"": reference, "control": reference, **contenders}
    times_s: dict[str, list[float]] = {name: [] for name in calls}
    shuffler = random.Random(0)
    for call in calls.values():
        call()
    for _ in range(ROUNDS):
        for name in shuffler.sample(list(calls), len(calls)):
            start_s = clock()
            calls[name]()
            times_s[name].append(clock() - start_s)
    reference_s = times_s.pop("")
    return [
        median_row(
            f"{title}: {name}",
            [mine / theirs for mine, theirs in zip(each_s, reference_s, strict=True)],
            (limits or {}).get(name),
        )
        for name, each_s in times_s.items()
    ]


def cpu_with_children_s() -> float:
    """Return the CPU time of this process, and of the children that it has waited for."""
    if sys.platform == "win32":
        raise OSError("this benchmark needs getrusage")
    import resource  # os.times counts in ticks of 10 ms

    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
