"""An emulated 20 Hz emonPi and four loads 3% apart: this method against a naive one. Simulated."""

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Row, no_figure
from energybench.measure.drivers import parse_spec
from energybench.power.curve import build_curve
from energybench.power.meter import MeterInfo
from energybench.power.samples import Floats, Samples
from energybench.power.sources import IDLE_W
from energybench.store.records import Plan

RUNS = 60
LOADS_W = (1.00, 1.03, 1.06, 1.09)
TRIALS = (1, 3, 5, 10, 20)
RIGHT_SHARE = 0.95
_NAIVE_PLAN = Plan(pause_max_s=0.05, idle_s=0.25, guard_before_s=0, window_s=0.88, guard_after_s=0)


def measure() -> Iterable[Row]:
    for method, estimate in (("this method", _ours), ("naive", _naive)):
        enough_s = None
        for trials in TRIALS:
            found, durations_s = zip(*(estimate(seed, trials) for seed in range(RUNS)), strict=True)
            right = float(np.mean([(np.diff(each) > 0).all() for each in found]))
            if enough_s is None and right >= RIGHT_SHARE:
                enough_s = float(np.mean(durations_s))
            if trials == 10:
                errors = 100 * (np.array(found) / LOADS_W - 1)
                yield Row(f"{method}, 10 trials: bias", float(errors.mean()), "%")
                yield Row(
                    f"{method}, 10 trials: rms error", float(np.sqrt(np.mean(errors**2))), "%"
                )
                yield Row(f"{method}, 10 trials: runs in the right order", 100 * right, "%")
        name = f"{method}: time until {RIGHT_SHARE:.0%} are right"
        never = no_figure(name, f"not within {TRIALS[-1]} trials")
        yield Row(name, enough_s, "s") if enough_s else never


def _ours(seed: int, trials: int) -> tuple[Floats, float]:
    bench, info, samples = _record(seed, trials, naive=False)
    cases = sorted(bench.analyse(info, samples).cases, key=lambda case: case.name)
    found_j = [case.surplus_j_per_op.mean for case in cases]
    return np.array(found_j) / bench.loads["0"].op_s, (bench.end_ns - bench.start_ns) * 1e-9


def _naive(seed: int, trials: int) -> tuple[Floats, float]:
    """One idle figure, no guards, and all trials of a case before the next case's."""
    bench, info, samples = _record(seed, trials, naive=True)
    curve = build_curve(info, samples)
    from_s, to_s = curve.seconds([(trial.start_ns, trial.end_ns) for trial in bench.trials]).T
    surplus_w = curve.energy_j(from_s, to_s) / (to_s - from_s) - IDLE_W
    by_case_w = surplus_w.reshape(-1, trials).mean(axis=1)[np.argsort(list(bench.loads))]
    return by_case_w, (bench.end_ns - bench.start_ns) * 1e-9


def _record(seed: int, trials: int, naive: bool) -> tuple[Any, MeterInfo, Samples]:
    # The simulated device is the tests' own.
    if (tests := str(Path(__file__).parent.parent / "tests")) not in sys.path:
        sys.path.append(tests)
    virtual = importlib.import_module("support.virtual_bench")
    # Listed at random, since drift would favour a naive run that began with the cheapest.
    listed = np.random.default_rng(seed).permutation(len(LOADS_W))
    loads = {str(number): virtual.Load(power_w=LOADS_W[number]) for number in listed}
    options = {"plan": _NAIVE_PLAN, "shuffled": False} if naive else {}
    create = parse_spec("emonpi:emulated").create
    bench, info, samples = virtual.record_driver(create, seed, loads, blocks=trials, **options)
    return bench, info, samples
