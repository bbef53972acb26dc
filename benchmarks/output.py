"""Print one topic's rows as they come."""

import importlib
import sys

from benchmarks.harness import Row, no_figure
from energybench.agent.errors import Unsupported


def describe(row: Row) -> str:
    if row.why_none:
        return f"{row.name:<58} no figure: {row.why_none}"
    interval = f"[{row.interval[0]:.3f}, {row.interval[1]:.3f}]" if row.interval else ""
    limits = [(">=", row.at_least), ("<=", row.at_most)]
    limit = ", ".join(f"{sign} {bound:g}" for sign, bound in limits if bound is not None)
    verdict = "MISSED" if row.missed else "ok" if limit else ""
    line = f"{row.name:<58} {row.value:>8.4g} {row.unit:<5} {interval:<16} {limit:<8} {verdict}"
    return line.rstrip()


def show(topic: str) -> None:
    """Exit with 1 if a limit is missed. What this machine cannot run is no failure."""
    module, missed = importlib.import_module(f"benchmarks.{topic}"), False
    print(f"\n{module.__doc__}", flush=True)
    try:
        for row in module.measure():
            print(describe(row), flush=True)
            missed |= row.missed
    except Unsupported as reason:
        print(describe(no_figure(topic, str(reason))))
    sys.exit(missed)
