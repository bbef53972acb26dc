"""Run each module of this folder that has `measure() -> Iterable[Row]`, or the named ones."""

import importlib
import multiprocessing
import pkgutil
import sys
from pathlib import Path

from benchmarks.output import show


def main(wanted: list[str]) -> int:
    found = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = {name: importlib.import_module(f"benchmarks.{name}") for name in found}
    topics = [name for name in found if hasattr(modules[name], "measure")]
    if unknown := set(wanted) - set(topics):
        sys.exit(f"no benchmark {', '.join(unknown)}; choose from: {', '.join(topics)}")
    failed = False
    for topic in wanted or topics:
        # A process each, or a topic's children would inherit the peak memory of an earlier one.
        process = multiprocessing.get_context("spawn").Process(target=show, args=(topic,))
        process.start()
        process.join()
        failed |= process.exitcode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
