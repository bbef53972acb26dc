"""How long `analyse` takes on a large run, and whether that is linear in the samples."""

import time
from collections.abc import Iterable

from benchmarks.harness import Row
from benchmarks.runs import require_resolved, synthetic_run
from energybench.analysis.analyse import analyse
from energybench.store.records import Run


def measure() -> Iterable[Row]:
    cpu_s = _cpu_s(synthetic_run(cases=1000, period_ms=1))
    yield Row("analyse: 1,000 cases × 10 trials, 6 million samples, CPU", cpu_s, "s")
    few_s, many_s = (_cpu_s(synthetic_run(cases=100, period_ms=ms)) for ms in (1, 0.1))
    yield Row("analyse: ten times the samples", many_s / few_s)


def _cpu_s(run: Run) -> float:
    times_s = []
    for _ in range(3):
        start_s = time.process_time()
        result = analyse(run)
        times_s.append(time.process_time() - start_s)
    require_resolved(result)
    return min(times_s)
