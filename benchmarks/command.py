"""CPU time of running a command, its own included, over that of a C loop that spawns and waits."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, against, cpu_with_children_s
from benchmarks.plain import PRODUCT, PlainC, verified
from energybench.agent.workloads import command

# Runs in a round, and the command.
CASES = {
    "the shell alone": (20, ":"),
    "sha256sum of the shell": (8, "sha256sum /bin/sh"),
    "gzip of the shell": (2, "gzip < /bin/sh"),
}


def measure() -> Iterator[Row]:
    c = PlainC("command.c")
    _require_same_runs(c)
    for title, (count, script) in CASES.items():
        yield from _commands(c, f"command, {title}", count, script)


def _commands(c: PlainC, title: str, count: int, script: str) -> list[Row]:
    with verified(command.prepare, command.Params(script)) as (operation, _):
        contenders = {PRODUCT: lambda: operation.run(count)}
        reference = c.bound("commands", script, count)
        return against(title, reference, contenders, clock=cpu_with_children_s)


def _require_same_runs(c: PlainC) -> None:
    """Have each side run a command that writes down its shell, which must leave the same bytes."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        params = command.Params('echo "$0" >> log', directory=folder)
        with verified(command.prepare, params) as (operation, _):  # which enters the folder
            log.unlink()
            operation.run(3)
            ours = log.read_bytes()
            log.unlink()
            c.call("commands", params.command, 3)
            if ours != (in_c := log.read_bytes()):
                raise RuntimeError(f"three commands wrote {ours!r}, but {in_c!r} in C")
