"""Turn the rows as they were read into the points of a trace."""

from dataclasses import dataclass

import numpy as np

from energybench.power.meter import Notice
from energybench.power.samples import Floats
from energybench.traces import kinds, no_reading, timeline
from energybench.traces.body import Body
from energybench.traces.options import Kind


@dataclass(frozen=True, kw_only=True)
class Points:
    time_s: Floats
    value: Floats  # watts, or the joules since the first point
    step_s: float
    row_kind: Kind
    kind_from: str
    date_order: str


def to_points(body: Body) -> Points:
    """Work in place, since the arrays may fill much of the memory. Doubts go to `body.notices`."""
    padded_s, padded, volts = body.arrays()
    first_s = float(padded_s[1]) * body.timebase.scale_s
    date_order = timeline.to_seconds(body, padded_s[1:-1], body.signal.options.date_order)
    if timeline.runs_in_reverse(padded_s[1:-1]):
        body.notices.append(Notice("reversed", "time runs backwards throughout: read from the end"))
        padded_s[1:-1] -= padded_s[-2]
        padded_s, padded, volts, body.reversed = padded_s[::-1], padded[::-1], volts[::-1], True
    time_s, value = padded_s[1:-1], padded[1:-1]
    kind, kind_from = kinds.choose_kind(body, time_s, value)
    timeline.check_order(body, time_s, kind)
    step_s = timeline.usual_step_s(time_s)
    summed = body.signal.is_amount and kind is Kind.MEAN
    body.notices += timeline.find_gaps(time_s, kind, summed)
    body.notices += no_reading.doubt_zeros(value, kind)
    if kind_from == kinds.DEFAULT:
        body.notices += kinds.kind_matters(time_s, value)

    lead_s = 0.0  # how long before the first row its interval began, where that is known
    if kind is Kind.COUNTER:
        kinds.unwrap(body, time_s, value)
        if kinds.began_with_clock(body, first_s, step_s, value):
            message = f"the counter is taken to start from 0 at time 0, {first_s:g} s before row 1"
            body.notices.append(Notice("assumed", message))
            lead_s = first_s
    elif kind is Kind.MEAN and (summed or body.timebase.counted):
        lead_s = step_s
    if lead_s:
        time_s += lead_s
        time_s, value = padded_s[:-1], padded[:-1]

    if body.signal.is_amount:
        _to_joules_so_far(body, value, volts, kind)
    elif lead_s:
        value[0] = value[1]
    if (value[-1] if body.signal.is_amount else value.mean()) < 0:
        message = "the readings are mostly negative; the probe or the sign may be reversed"
        body.notices.append(Notice("negative", message))
    return Points(
        time_s=time_s,
        value=value,
        step_s=step_s,
        row_kind=kind,
        kind_from=kind_from,
        date_order=date_order,
    )


def _to_joules_so_far(body: Body, value: Floats, volts: Floats, kind: Kind) -> None:
    """`value` is in joules or coulombs. Only a charge with a voltage column has any `volts`."""
    if kind is Kind.COUNTER:
        value -= value[0]
    else:
        np.cumsum(value, out=value)
    if len(volts):
        volts = np.pad(volts, (len(value) - len(volts), 0), "edge")
        value[1:] = np.cumsum(np.diff(value) * (volts[:-1] + volts[1:]) / 2)
    elif body.signal.options.volts:
        value *= body.signal.options.volts
    if kind is Kind.COUNTER:
        body.notices += kinds.coarse_counter(value)
