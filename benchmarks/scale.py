"""What ten times the cases, trials or samples cost to read, analyse and tabulate."""

import dataclasses
import tempfile
import time
import tracemalloc
from collections.abc import Iterable
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.runs import require_resolved, store, synthetic_run
from energybench.analysis.analyse import analyse
from energybench.report.formats import render_text
from energybench.store.reader import read_run
from energybench.store.records import Run, Trial

CASES, PERIOD_MS = 100, 10
MOST_RATIO = 15


def measure() -> Iterable[Row]:
    usual_s, usual_bytes = _cost(synthetic_run(CASES, PERIOD_MS))
    many_cases = synthetic_run(10 * CASES, PERIOD_MS)
    for what, run in (
        ("cases, in ten groups", _in_groups(many_cases)),
        ("trials", _regrouped(many_cases)),
        ("samples", synthetic_run(CASES, PERIOD_MS / 10)),
    ):
        cpu_s, peak_bytes = _cost(run)
        yield Row(f"ten times the {what}: CPU", cpu_s / usual_s, at_most=MOST_RATIO)
        yield Row(f"ten times the {what}: memory", peak_bytes / usual_bytes, at_most=MOST_RATIO)
    # Ranking tests every pair of a group, so this one cannot be linear.
    yield Row("ten times the cases, in one group: CPU", _cost(many_cases)[0] / usual_s)


def _in_groups(run: Run) -> Run:
    suite = run.manifest.suite
    cases = tuple(
        dataclasses.replace(case, params={"group": n // CASES})
        for n, case in enumerate(suite.cases)
    )
    suite = dataclasses.replace(suite, cases=cases, compare_within=("group",))
    return dataclasses.replace(run, manifest=dataclasses.replace(run.manifest, suite=suite))


def _regrouped(run: Run) -> Run:
    """Share the same trials out among the usual number of cases."""
    (segment,), suite = run.segments, run.manifest.suite
    trials = tuple(
        dataclasses.replace(trial, case=str(n % CASES), block=n // CASES, operations=1 + n % CASES)
        for n, trial in enumerate(each for each in segment.records if isinstance(each, Trial))
    )
    suite = dataclasses.replace(suite, cases=suite.cases[:CASES])
    manifest = dataclasses.replace(run.manifest, suite=suite)
    return Run("", manifest, (dataclasses.replace(segment, records=trials),))


def _cost(run: Run) -> tuple[float, int]:
    """Return the least CPU time of two reports, and the peak memory of a third."""
    with tempfile.TemporaryDirectory() as name:
        path = store(Path(name), run)
        cpu_s = min(_report_s(path) for _ in range(2))
        tracemalloc.start()
        _report_s(path)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return cpu_s, peak_bytes


def _report_s(path: Path) -> float:
    start_s = time.process_time()
    run = read_run(path)
    tracemalloc.reset_peak()  # reading reserves far more than it touches
    result = analyse(run)
    render_text("csv", run, result)
    require_resolved(result)
    return time.process_time() - start_s
