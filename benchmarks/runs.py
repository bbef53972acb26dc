"""Large made-up runs, for timing what reads them."""

import contextlib
from pathlib import Path

import numpy as np

from energybench.analysis.plan import plan_trials
from energybench.analysis.result import Result
from energybench.power.meter import MeterInfo, SampleKind, Timing
from energybench.power.samples import Samples
from energybench.store.records import Case, Manifest, Rig, Run, Segment, Settings, Suite, Trial
from energybench.store.writer import SegmentWriter, new_run

BLOCKS = 10
TRIAL_MS, LOAD_AT_MS, LOAD_MS = 600, 200, 250


def synthetic_run(cases: int, period_ms: float) -> Run:
    """Ten trials of each case, sampled every `period_ms`."""
    meter = MeterInfo(
        name="synthetic",
        measures="nothing",
        kind=SampleKind.MEAN,
        timing=Timing.INDEXED,
        period_s=period_ms / 1e3,
        simulated=True,
    )
    plan = plan_trials([meter], Settings())
    trials = tuple(
        Trial(
            case=str(n % cases),
            block=n // cases,
            start_ns=(n * TRIAL_MS + LOAD_AT_MS) * 10**6,
            end_ns=(n * TRIAL_MS + LOAD_AT_MS + LOAD_MS) * 10**6,
            operations=1 + n % cases,
            busy_ns=LOAD_MS * 10**6,
            cpu_ns=LOAD_MS * 10**6,
            idle_s=plan.idle_s,
            guard_before_s=plan.guard_before_s,
            guard_after_s=plan.guard_after_s,
        )
        for n in range(cases * BLOCKS)
    )
    index = np.arange(round((len(trials) + 1) * TRIAL_MS / period_ms))
    loaded = (index * period_ms - LOAD_AT_MS) % TRIAL_MS < LOAD_MS
    power_w = np.random.default_rng(0).normal(3.0 + loaded, 0.02)
    samples = Samples.block(0, (index // 100 * 100 + 99) * round(period_ms * 1e6), power_w)
    named = tuple(Case(name=str(n), workload="command", params={}) for n in range(cases))
    suite = Suite(name="large", title="", cases=named)
    rig = Rig(started="", device={}, meters=(meter,), plan=plan)
    manifest = Manifest(version="", created="", suite=suite, settings=Settings())
    return Run("", manifest, (Segment(rig, trials, (samples,)),))


def store(path: Path, run: Run) -> Path:
    (segment,) = run.segments
    with (
        new_run(path, run.manifest),
        contextlib.closing(SegmentWriter(path, segment.rig)) as writer,
    ):
        writer.add_samples(segment.samples)
        for record in segment.records:
            writer.add(record)
    return path


def require_resolved(result: Result) -> None:
    if not all(case.resolved for case in result.cases):
        raise RuntimeError("the run was refused, so its time would mean nothing")
