"""Open a stored run, with a logger's export if the user gives one."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from energybench.errors import InputError
from energybench.store.reader import read_run
from energybench.store.records import Run
from energybench.traces.options import TraceOptions

if TYPE_CHECKING:
    from energybench.traces.trace import Trace


def open_run(
    path: Path,
    trace: Path | None,
    options: TraceOptions,
    read_trace: Callable[[Path, TraceOptions], "Trace"],
) -> Run:
    run = read_run(path)
    if trace is None:
        if options != TraceOptions():
            raise InputError("the flags that describe an export need one", "add --trace FILE")
        return run
    from energybench.traces.alignment import with_trace  # slow to import

    return with_trace(run, read_trace(trace, options), trace.name)
