"""What `report` takes on 1,000 cases in each format, and what the HTML adds to a small run."""

import dataclasses
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from benchmarks.harness import Row, cpu_with_children_s
from benchmarks.runs import store, synthetic_run
from energybench.agent.workload import Observation
from energybench.report.formats import FOLDERS, TEXTS
from energybench.store.records import Prepared

_ANALYSE = """
import pathlib, sys
from energybench.analysis.analyse import analyse
from energybench.store.reader import read_run
assert all(case.resolved for case in analyse(read_run(pathlib.Path(sys.argv[1]))).cases)
"""
# Every case has all that a report can show of it: bytes, both ends, and ten messages.
_MESSAGE = {"sender": "client", "bytes": 300, "client_cpu_s": 1e-4, "server_cpu_s": 2e-4}
_SEEN = Observation(
    client_bytes=300,
    server_bytes=1200,
    payload_bytes=1000,
    client_cpu_s=1e-3,
    server_cpu_s=2e-3,
    details={
        "timeline": [{"message": f"M{n}", "start_s": n * 3e-4, **_MESSAGE} for n in range(10)]
    },
)


def measure() -> Iterable[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small, large = _store(folder / "small", 5, 10), _store(folder / "large", 1000, 10)
        table_s, page_s = (_report_s(small, each, folder / each) for each in ("table", "html"))
        yield Row("5 cases: what the HTML adds, CPU", page_s - table_s, "s", at_most=2)
        analyse_s = _cpu_s("-c", _ANALYSE, large)
        yield Row("1,000 cases, 100 min at 100 Hz: read and analyse, CPU", analyse_s, "s")
        for format_name in (*TEXTS, *FOLDERS):
            cpu_s = _report_s(large, format_name, folder / format_name)
            yield Row(f"report --format {format_name}, CPU", cpu_s, "s", at_most=10)
            yield Row("  over reading and analysing", cpu_s / analyse_s)
        yield Row("size of the HTML", (folder / "html").stat().st_size / 1e6, "MB", at_most=5)
        cpu_s = _report_s(_store(folder / "fast", 1000, 1), "pdf", folder / "pdf")
        yield Row("the slowest format, pdf, at 1 kHz, CPU", cpu_s, "s", at_most=10)


def _report_s(run: Path, format_name: str, output: Path) -> float:
    return _cpu_s("-m", "energybench", "report", run, "--format", format_name, "--output", output)


def _cpu_s(*arguments: str | Path) -> float:
    """Time a whole process, imports included."""
    start_s = cpu_with_children_s()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return cpu_with_children_s() - start_s


def _store(path: Path, count: int, period_ms: float) -> Path:
    run = synthetic_run(cases=count, period_ms=period_ms)
    [segment], suite = run.segments, run.manifest.suite
    cases = tuple(
        dataclasses.replace(case, params={"family": n // 5, "size": 4 ** (n % 5)})
        for n, case in enumerate(suite.cases)
    )
    manifest = dataclasses.replace(run.manifest, suite=dataclasses.replace(suite, cases=cases))
    prepared = (Prepared(case=case.name, status="ok", observation=_SEEN) for case in cases)
    segment = dataclasses.replace(segment, records=(*prepared, *segment.records))
    return store(path, dataclasses.replace(run, manifest=manifest, segments=(segment,)))
