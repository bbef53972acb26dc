"""`integrate` on 10 million rows against pandas.read_csv: CPU time of the process, and memory."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from benchmarks.harness import Row, median_row

ROWS = 10_000_000
ROUNDS = 6  # the fewest that give a 95% interval
_PANDAS = "import sys, pandas; pandas.read_csv(sys.argv[1])"


def measure() -> Iterable[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.csv")
        _write(path)
        ratios, peaks_mb = [], []
        for _ in range(ROUNDS):
            pandas_s, _peak_mb = _cost("-c", _PANDAS, str(path))
            ours_s, peak_mb = _cost("-m", "energybench", "integrate", str(path))
            ratios.append(ours_s / pandas_s)
            peaks_mb.append(peak_mb)
    yield median_row("time, current and voltage: integrate over pandas", ratios, at_most=1.5)
    yield Row("peak memory", max(peaks_mb), "MB", at_most=500)


def _write(path: Path) -> None:
    """Write 100,000 rows a second, with little memory: a child inherits its parent's peak."""
    second = "".join(
        f"@.{row:05d},{5 + row * 7919 % 9973 / 100:.3f},{3.3 + row % 17 / 1e4:.4f}\n"
        for row in range(100_000)
    )
    with path.open("w", encoding="ascii") as file:
        file.write("Time (s),Current (mA),Voltage (V)\n")
        for whole in range(ROWS // 100_000):
            file.write(second.replace("@", str(whole)))


def _cost(*arguments: str) -> tuple[float, float]:
    """Run Python, and return its CPU seconds and its peak resident megabytes."""
    if sys.platform == "win32":
        raise OSError("this benchmark needs wait4")
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, arguments)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return usage.ru_utime + usage.ru_stime, peak_bytes / 1e6
