from dataclasses import replace

import numpy as np
import pytest

from energybench.analysis.analyse import analyse
from energybench.analysis.clocks import RemoteClock, clock_bound_s
from energybench.store.records import Pings, Trial
from support.reference_meters import COUNTER
from support.virtual_bench import QUIET, Load, synthetic_run


def ping(host, at_ns, read, random, out_s=1e-4, back_s=1e-4, jitter_s=2e-4):
    sent_ns = at_ns + np.arange(32) * 10_000_000
    there_ns = sent_ns + ((out_s + random.exponential(jitter_s, 32)) * 1e9).astype(np.int64)
    back_ns = there_ns + ((back_s + random.exponential(jitter_s, 32)) * 1e9).astype(np.int64)
    return Pings(
        host=host,
        sent_ns=tuple(sent_ns.tolist()),
        remote_ns=tuple(read(there_ns).tolist()),
        received_ns=tuple(back_ns.tolist()),
    )


def remote(offset_s, skew, wander=0.0):
    def read(times_ns):
        off_ns = offset_s * 1e9 + skew * times_ns + wander * 300e9 * np.sin(times_ns / 300e9)
        return times_ns + np.rint(off_ns).astype(np.int64)

    return read


@pytest.mark.parametrize("sets", [2, 11])
def test_an_asymmetric_link_stays_within_the_bound_for_half_an_hour(sets):
    times_ns, held = np.linspace(1e9, 1799e9, 200).astype(np.int64), []
    for seed in range(300):
        random = np.random.default_rng(seed)
        read = remote(random.uniform(-1e6, 1e6), random.uniform(-1e-4, 1e-4), wander=1e-6)
        at_ns = np.linspace(0, 1800e9, sets).astype(np.int64)
        pings = [ping("device", at, read, random, 0.003, 0.001, 0.002) for at in at_ns]
        error_s = np.abs(RemoteClock(pings).to_controller_ns(read(times_ns)) - times_ns) * 1e-9
        held.append(error_s.max() <= clock_bound_s(pings) < 0.006)
    assert np.mean(held) >= 0.99


@pytest.mark.parametrize(("sets", "most_s"), [(1, 0.07), (2, 0.005)])
def test_the_bound_grows_after_the_last_pings_and_still_holds(sets, most_s):
    read, random = remote(50, 9e-5), np.random.default_rng(0)
    clock = RemoteClock([ping("peer", n * 60 * 10**9, read, random) for n in range(sets)])
    late_ns = np.array([600 * 10**9])
    error_s = abs(clock.to_remote_ns(late_ns) - read(late_ns))[0] * 1e-9
    assert error_s <= clock.bound_s(late_ns)[0] < most_s


def test_the_bound_is_half_the_quickest_round_trip_of_each_host():
    device = Pings(
        host="device", sent_ns=(0, 10**7), remote_ns=(5, 6), received_ns=(8000, 10002000)
    )
    assert clock_bound_s([device]) == pytest.approx(1e-6)
    assert clock_bound_s([device, replace(device, host="peer")]) == pytest.approx(2e-6)
    assert clock_bound_s([]) == 0


def moved(host, on_device, ping_at_s=(0, 25)):
    """The same run, with the device's and the peer's clocks far from the controller's."""
    run = synthetic_run(
        {"a": Load()}, device=QUIET, meters=[COUNTER.declaring(on_device=on_device)]
    )
    (segment,), random = run.segments, np.random.default_rng(0)
    reads = {"device": remote(1000, 8e-5), "peer": remote(-77, -9e-5)}
    records = [ping(h, s * 10**9, read, random) for h, read in reads.items() for s in ping_at_s]
    for record in segment.records:
        if isinstance(record, Trial):
            start_ns, end_ns = reads[host](np.array([record.start_ns, record.end_ns])).tolist()
            record = replace(record, clock=host, start_ns=start_ns, end_ns=end_ns)
        records.append(record)
    (samples,) = segment.samples
    if on_device:
        samples = replace(samples, stamp_ns=reads["device"](samples.stamp_ns))
    return replace(run, segments=(replace(segment, records=tuple(records), samples=(samples,)),))


@pytest.mark.parametrize("host", ["device", "peer"])
@pytest.mark.parametrize("on_device", [False, True])
def test_trials_are_moved_to_the_clock_of_the_samples(host, on_device):
    (case,) = analyse(moved(host, on_device)).cases
    assert case.trials == 10
    assert case.surplus_j_per_op.mean == pytest.approx(0.001, rel=0.002)


def test_trials_long_after_the_only_pings_are_refused():
    (case,) = analyse(moved("device", False, ping_at_s=(-1000,))).cases
    assert case.trials == 0
    assert "remote clock" in case.reason


@pytest.mark.parametrize("slept_s", [0.2, 12, -0.2, -3])
def test_a_sleep_between_trials_costs_its_block_and_misplaces_no_trial(slept_s):
    """A clock stands still while its machine sleeps, so the other one seems to jump."""
    steady, random = remote(1000, 8e-5), np.random.default_rng(0)

    def read(times_ns):
        return steady(times_ns) + round(slept_s * 1e9) * (times_ns > 15 * 10**9)

    clock = RemoteClock([ping("device", s * 10**9, read, random) for s in (0, 10, 20, 30)])
    times_ns = np.array([1, 9, 11, 19, 21, 29, 39]) * 10**9
    found_ns = clock.to_controller_ns(read(times_ns))
    bound_s = clock.bound_s(found_ns)
    assert (np.abs(found_ns - times_ns) * 1e-9 <= bound_s).all()
    assert (bound_s > 0.002).tolist() == [False, False, True, True, False, False, False]
    assert clock.worst_bound_s < 0.002  # the guards are sized by it
