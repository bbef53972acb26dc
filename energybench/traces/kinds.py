"""Decide what a row's value stands for, and check counters."""

import numpy as np

from energybench.errors import InputError
from energybench.power.meter import Notice
from energybench.power.samples import Floats
from energybench.traces.body import Body
from energybench.traces.integral import total_j
from energybench.traces.names import MEANS, TOTALS
from energybench.traces.options import Kind

DEFAULT = "the default"
_NOTABLE = 0.02
_ROWS_TO_TELL = 10
_MOST_LIKELY_W = 1e4


def choose_kind(body: Body, time_s: Floats, value: Floats) -> tuple[Kind, str]:
    """Return the kind, and what tells it."""
    options, column = body.signal.options, body.signal.main.column
    if options.kind:
        if body.signal.is_amount and options.kind in (Kind.INSTANT, Kind.HOLD):
            raise InputError(
                f"{column.name!r} holds an amount, which cannot be of kind {options.kind}",
                "give --kind counter for a running total, or --kind mean for energy per row",
            )
        return options.kind, "--kind"
    if body.signal.is_amount:
        return _amount_kind(body, time_s, value)
    if column.meaning.words & MEANS:
        return Kind.MEAN, "the column's name"
    if body.timebase.column and "changed" in body.timebase.column.meaning.words:
        return Kind.HOLD, "the time column's name"
    return Kind.INSTANT, DEFAULT


def _amount_kind(body: Body, time_s: Floats, value: Floats) -> tuple[Kind, str]:
    column = body.signal.main.column
    if body.signal.options.counter_range:
        return Kind.COUNTER, "--counter-range"
    falls, rises = (value[1:] < value[:-1]).sum(), (value[1:] > value[:-1]).sum()
    if column.meaning.says_per_row:
        if rises >= _ROWS_TO_TELL and not falls:
            message = f"{column.name!r} is summed by its name, though it never falls"
            body.notices.append(Notice("assumed", f"{message}; if it adds up, give --kind counter"))
        return Kind.MEAN, "the column's name"
    if column.meaning.words & TOTALS:
        return Kind.COUNTER, "the column's name"
    if rises and not falls:
        if not _surely_counts(time_s, value, int(rises)):
            times = value.sum() / (value[-1] - value[0])
            message = (
                f"{column.name!r} never falls, so it is taken for a counter; if each row holds "
                f"its own share, give --kind mean, which reads {times:,.1f} times as much"
            )
            body.notices.append(Notice("assumed", message))
        return Kind.COUNTER, "values that never fall"
    if falls > max(3, 3 * rises):
        raise InputError(
            f"{column.name!r} mostly falls, like the energy left in a battery",
            "choose the power or the current with --column, or give --kind mean for energy per row",
        )
    if falls >= max(3, rises / 2):
        message = f"{column.name!r} rises and falls, so it is summed as energy per row"
        body.notices.append(Notice("assumed", f"{message}; --kind sets it"))
        return Kind.MEAN, "values that rise and fall"
    row = int((value[1:] < value[:-1]).argmax()) + 1
    seen = f"falls at line {body.line_of(row)}" if falls else "never changes"
    raise InputError(
        f"{column.name!r} {seen}, so it may be a counter or the energy of each row",
        "give --kind mean for energy per row, --kind counter, or --counter-range if it wraps; "
        "split the file where a counter was reset",
    )


def _surely_counts(time_s: Floats, value: Floats, rises: int) -> bool:
    """Energy per row need not fall either. But it does not climb from nothing, nor pass 10 kW."""
    from_nothing = rises >= _ROWS_TO_TELL - 1 and value[0] <= 3 * (value[-1] - value[0]) / rises
    return bool(from_nothing or value.sum() > _MOST_LIKELY_W * time_s[-1])


def unwrap(body: Body, time_s: Floats, value_j: Floats) -> None:
    """Undo a counter's wraps in place, and refuse its resets."""
    falls = np.flatnonzero(value_j[1:] < value_j[:-1])
    if not len(falls):
        return
    main = body.signal.main
    range_j = (body.signal.options.counter_range or 0) * main.unit.factor
    resets = falls
    if range_j:
        steps_j, steps_s = np.diff(value_j), np.diff(time_s)
        most_w = (steps_j[steps_s > 0] / steps_s[steps_s > 0]).max()
        wrapped_j = steps_j[falls] + range_j
        resets = falls[(wrapped_j < 0) | (wrapped_j > 3 * most_w * steps_s[falls])]
    if len(resets):
        row = int(resets[0])
        before, after = value_j[row : row + 2] / main.unit.factor
        raise InputError(
            f"the counter {main.column.name!r} falls from {before:.12g} to {after:.12g} at line "
            f"{body.line_of(row + 1)}{', which a wrap does not explain' if range_j else ''}",
            "if it wraps, give the right --counter-range; if it was reset, split the file there"
            + "; if 0 stands for no reading, give --no-reading=0" * (not after),
        )
    value_j[1:] += range_j * np.cumsum(value_j[1:] < value_j[:-1])
    body.notices.append(Notice("wrapped", f"wraps of the counter, undone: {len(falls):,}"))


def began_with_clock(body: Body, first_s: float, step_s: float, value_j: Floats) -> bool:
    """Tell whether a counter and its "elapsed" time were both zero one step before row 1."""
    column = body.timebase.column
    if not column or "elapsed" not in column.meaning.words or body.timebase.stamped:
        return False
    return bool(0 < first_s <= 1.5 * step_s and 0 < value_j[0] <= 3 * np.diff(value_j[:50]).max())


def coarse_counter(value_j: Floats) -> list[Notice]:
    """Warn if a counter stands still between rows, and then moves by much of its total."""
    moved = value_j[1:] > value_j[:-1]
    if moved.all() or moved.sum() >= 1 / _NOTABLE:
        return []
    effect = "never moves, so the energy is under one of its steps"
    if len(moves := np.flatnonzero(moved)):
        step_j = (value_j[moves + 1] - value_j[moves]).min()
        if step_j <= _NOTABLE * value_j[-1]:
            return []
        effect = f"moves by {step_j:.6g} J or more at a time, so the energy may be off by as much"
    return [Notice("coarse", f"the counter {effect}; choose a power or a current with --column")]


def kind_matters(time_s: Floats, power_w: Floats) -> list[Notice]:
    """Warn if the file does not tell the kind, and the kind changes the answer."""
    mean_j, hold_j = (total_j(time_s, power_w, kind) for kind in (Kind.MEAN, Kind.HOLD))
    if abs(mean_j - hold_j) <= _NOTABLE * abs(mean_j + hold_j):
        return []
    message = f"--kind mean gives {mean_j:.6g} J, and --kind hold {hold_j:.6g} J"
    return [Notice("assumed", f"rows are taken as instant readings, and it matters: {message}")]
