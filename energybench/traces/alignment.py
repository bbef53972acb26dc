"""Put a logger's export on a run's clock, by the load patterns that the run played."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
from scipy.signal import correlate

from energybench.analysis.latency import LEAST_CORRELATION, fit_latency
from energybench.errors import InputError
from energybench.power.meter import MeterInfo, Notice, SampleKind, Timing
from energybench.power.samples import Floats, Ints, Samples
from energybench.store.records import Pattern, Plan, Run, Segment
from energybench.traces.integral import step_energies_j
from energybench.traces.options import Kind
from energybench.traces.slips import slip_s
from energybench.traces.trace import Trace

MOST_DRIFT = 0.02  # of the logger's clock; one that counts rows can be this far off
_LONE_CORRELATION = 0.8  # chance can reach 0.6 for one pattern, but not for two in their places
_UNMEASURED_DRIFT = 1e-3
_NOTABLE_LOSS = 0.02
_MOST_GRID_POINTS = 2 * 10**7
_FINEST_PERIOD_S = 0.005  # the guards' margins are wider, so aligning more finely gains nothing


@dataclass(frozen=True)
class _Log:
    """The trace as cumulative energy, in the logger's own seconds."""

    time_s: Floats
    energy_j: Floats
    period_s: float  # what the run was planned for


@dataclass(frozen=True)
class _Match:
    middle_ns: int  # of a pattern, on the device's clock
    logged_s: float  # the same moment on the logger's
    correlation: float
    lag_s: float = 0.0  # of the logger's smoothing, once the match is refined


def with_trace(run: Run, trace: Trace, name: str) -> Run:
    """Return the run as if the logger had been its meter."""
    planned = [meter for each in run.segments for meter in each.rig.meters if meter.logs_elsewhere]
    if not planned:
        raise InputError(
            f"{run.path} played no pattern to align a trace by", "measure with --meter none"
        )
    period_s = planned[0].period_s
    if trace.kind is not Kind.HOLD and trace.step_s > period_s * (1.1 + MOST_DRIFT):
        raise InputError(
            f"{name} has a row every {trace.step_s:.3g} s, and the run's windows need one every "
            f"{period_s:.3g} s",
            f"log faster, or measure again with --meter none,rate={1 / trace.step_s:.3g}",
        )
    period_s = max(period_s, _FINEST_PERIOD_S)
    if trace.duration_s / period_s > _MOST_GRID_POINTS / 2:
        raise InputError(f"{name} spans {trace.duration_s:.3g} s", "cut it down to the run's time")
    steps_j = step_energies_j(trace.time_s, trace.value, trace.kind)
    log = _Log(trace.time_s, np.append(0, np.cumsum(steps_j)), period_s)
    matches = [_find_patterns(segment, log) for segment in run.segments]
    if not any(matches):
        raise InputError(
            f"{name} does not hold this run's load patterns, so it is of another run or device",
            "give the export that covers this run from its start to its end, and check --column",
        )
    rates = [_rate(*pair) for pair in matches if len(pair) == 2]
    segments = (
        _with_log(segment, found, rates[0] if rates else None, trace, log, name)
        for segment, found in zip(run.segments, matches, strict=True)
    )
    return dataclasses.replace(run, segments=tuple(segments))


def _find_patterns(segment: Segment, log: _Log) -> list[_Match]:
    """Return the segment's two patterns, or the one that it or the log has, or none."""
    patterns = [np.array(r.edges_ns) for r in segment.records if isinstance(r, Pattern)][-2:]
    drifts = np.linspace(-MOST_DRIFT, MOST_DRIFT, 9)
    found = [
        max((_search(e, log, 1 + d) for d in drifts), key=lambda m: m.correlation) for e in patterns
    ]
    if len(found) == 2 and abs(_rate(*found) - 1) <= 1.25 * MOST_DRIFT:
        for _ in range(2):
            rate = _rate(*found)
            found = [_refine(e, log, match, rate) for e, match in zip(patterns, found, strict=True)]
        if min(match.correlation for match in found) >= LEAST_CORRELATION:
            return found
    lone = [_refine(e, log, match, 1.0) for e, match in zip(patterns, found, strict=True)]
    return [match for match in lone if match.correlation >= _LONE_CORRELATION][:1]


def _rate(first: _Match, last: _Match) -> float:
    """Return the logger's seconds for each of the device's."""
    return (last.logged_s - first.logged_s) / ((last.middle_ns - first.middle_ns) * 1e-9)


def _search(edges_ns: Ints, log: _Log, rate: float) -> _Match:
    """Slide the pattern along the whole log, and return where they correlate best."""
    step_s, middle_ns = log.period_s / 2, int(edges_ns[0] + edges_ns[-1]) // 2
    edges_s = (edges_ns - edges_ns[0]) * 1e-9 * rate
    on_time_s = np.append(0, np.cumsum(np.diff(edges_s) * (1 - np.arange(len(edges_s) - 1) % 2)))
    model = np.diff(np.interp(np.arange(0, edges_s[-1], step_s), edges_s, on_time_s))
    power = np.diff(np.interp(np.arange(0, log.time_s[-1], step_s), log.time_s, log.energy_j))
    if len(power) < len(model) or not power.std():
        return _Match(middle_ns, 0.0, 0.0)
    model, power, size = model - model.mean(), (power - power.mean()) / power.std(), len(model)
    sums, squares = (np.append(0, np.cumsum(each)) for each in (power, power**2))
    spread = squares[size:] - squares[:-size] - (sums[size:] - sums[:-size]) ** 2 / size
    scores = correlate(power, model, "valid") / np.sqrt(np.maximum(spread, 1e-6) * (model @ model))
    best = int(scores.argmax())
    return _Match(middle_ns, best * step_s + edges_s[-1] / 2, float(scores[best]))


def _refine(edges_ns: Ints, log: _Log, match: _Match, rate: float) -> _Match:
    """Fit the delay and the lag as for a live meter. The log is set late, since delays are ≥ 0."""
    late_s, half_s = 4 * log.period_s, (edges_ns[-1] - edges_ns[0]) * 0.5e-9
    since_s = (log.time_s - match.logged_s) / rate + late_s
    near = np.flatnonzero(np.abs(since_s) < half_s + 8 * late_s)
    near = near[np.unique(np.rint(since_s[near] / log.period_s * 2), return_index=True)[1]]
    counter = MeterInfo(
        name="log",
        measures="",
        kind=SampleKind.COUNTER,
        timing=Timing.STAMPED,
        period_s=log.period_s,
    )
    stamps_ns = match.middle_ns + np.rint(since_s[near] * 1e9).astype(np.int64)
    fit = fit_latency(counter, Samples.block(0, stamps_ns, log.energy_j[near]), edges_ns)
    logged_s = match.logged_s + (fit.latency_s - late_s) * rate
    return _Match(match.middle_ns, logged_s, fit.correlation, fit.lag_s)


def _with_log(
    segment: Segment, found: list[_Match], rate: float | None, trace: Trace, log: _Log, name: str
) -> Segment:
    position = next(n for n, meter in enumerate(segment.rig.meters) if meter.logs_elsewhere)
    kind, time_s, value, step_s = _regular(trace, log)
    notices, samples = list(trace.warnings), Samples.empty()
    if not found:
        notices.append(Notice("unaligned", f"{name} does not cover a part of this resumed run"))
    else:
        rate = _rate(*found) if len(found) == 2 else rate
        since_s = (time_s - found[0].logged_s) / (rate or 1)
        reach_s = np.inf if rate else log.period_s / 4 / _UNMEASURED_DRIFT
        if not rate:
            message = f"{name} holds one load pattern only, so its clock's drift is unknown, "
            message += f"and trials over {reach_s:.3g} s from it are left out"
            notices.append(Notice("unaligned", message))
        notices += _smoothing(segment.rig.plan, _lag_s(found, trace), name)
        kept = np.abs(since_s) <= reach_s
        stamps_ns = found[0].middle_ns + np.rint(since_s[kept] * 1e9).astype(np.int64)
        samples = Samples.block(0, stamps_ns, value[kept])
    info = dataclasses.replace(
        segment.rig.meters[position],
        name="trace",
        measures=name,
        kind=kind,
        period_s=step_s / (rate or 1),
        resolution_w=0.0 if kind is SampleKind.COUNTER else _step_w(trace.value),
        on_device=True,
        logs_elsewhere=False,
        notices=tuple(notices),
    )
    meters, by_meter = list(segment.rig.meters), list(segment.samples)
    meters[position], by_meter[position] = info, samples
    rig = dataclasses.replace(segment.rig, meters=tuple(meters))
    aligned = Segment(rig, segment.records, tuple(by_meter))
    if off_s := slip_s(aligned, position, segment.rig.meters[position]):
        raise InputError(
            f"{name} shows some trials {off_s:.2g} s from where its load patterns put them, so "
            "it has lost rows or its clock has jumped",
            "export it with a time stamp on each row, from a clock that is not set meanwhile; "
            "if the logger smooths its readings, measure again with --meter none,lag=SECONDS",
        )
    return aligned


def _lag_s(found: list[_Match], trace: Trace) -> float:
    """Return the logger's own lag. Trapezoids blur an edge by half a step, which fits as lag."""
    blur_s = trace.step_s / 2 if trace.kind is Kind.INSTANT else 0.0
    return math.sqrt(max(min(match.lag_s for match in found) ** 2 - blur_s**2, 0.0))


def _smoothing(plan: Plan, lag_s: float, name: str) -> list[Notice]:
    """Warn if a load's tail outlasts the guard: it is then lost, and raises the idle power too."""
    guard_s = max(plan.guard_after_s - plan.guard_before_s / 2, 0.0)  # less half a row's width
    late_s = lag_s * math.exp(-guard_s / lag_s) if lag_s else 0.0
    counted_s = plan.guard_before_s + plan.window_s + plan.guard_after_s
    if late_s * (1 + counted_s / (2 * plan.idle_s)) <= _NOTABLE_LOSS * plan.window_s:
        return []
    message = (
        f"{name} smooths its readings over {lag_s:.2g} s, which the run's guards do not allow "
        f"for, so every surplus reads low; measure again with lag={lag_s:.2g} in --meter none"
    )
    return [Notice("smoothed", message)]


def _regular(trace: Trace, log: _Log) -> tuple[SampleKind, Floats, Floats, float]:
    """Values that hold until the next row have no gaps, so they become means on a grid."""
    if trace.kind is not Kind.HOLD:
        return SampleKind[trace.kind.name], trace.time_s, trace.value, trace.step_s
    grid_s = np.arange(0, trace.duration_s, log.period_s / 2)
    means_w = np.diff(np.interp(grid_s, log.time_s, log.energy_j)) / np.diff(grid_s)
    return SampleKind.MEAN, grid_s[1:], means_w, log.period_s / 2


def _step_w(readings_w: Floats) -> float:
    steps_w = np.diff(np.unique(readings_w[:100_000]))
    return float(steps_w.min()) if len(steps_w) else 0.0
