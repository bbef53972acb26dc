"""Where a session differs from the cases that gave its cost per byte."""

from collections.abc import Iterator

from energybench.agent.workload import Side
from energybench.analysis.result import CaseResult
from energybench.model.measured import Bulk
from energybench.model.session import Session
from energybench.power.meter import Notice

_FULL_RECORD_BYTES = 2**14
_FAR = 4  # times the largest size that was measured


def mismatches(bulk: Bulk, session: Session, side: Side) -> Iterator[Notice]:
    size_bytes, case = session.size_bytes, bulk.cases[-1]
    if not size_bytes:
        return
    largest_bytes = case.payload_bytes_per_op or 0
    if len(bulk.cases) == 1 and size_bytes < largest_bytes:
        yield Notice(
            "one-size",
            f"the cost per byte was measured at {largest_bytes} B only, and reads low "
            "for a smaller payload; measure a small size too",
        )
    if min(size_bytes, _FULL_RECORD_BYTES) > _FAR * largest_bytes:
        yield Notice(
            "small-sizes",
            f"the cost per byte was measured up to {largest_bytes} B only, and may be far off "
            "for this payload; measure a large size too",
        )
    slope = bulk.j_per_byte.estimate
    if len(bulk.cases) > 1 and (slope.mean if slope.low is None else slope.low) <= 0:
        yield Notice(
            "no-slope",
            f"{case.name} is not shown to cost more than {bulk.cases[0].name}, so the cost per "
            "byte is not resolved from zero; measure sizes further apart, or add --trials",
        )
    if case.workload == "primitive":
        yield Notice(
            "bare-cipher",
            f"the cipher's cost is that of {case.name}: one encryption, with no second end, no "
            "record layer and no record overhead on air; measure a `record` case for those",
        )
    elif side != "both":
        sent = _client_sends(case) == (side == "client")
        if session.receive_bytes if sent else session.send_bytes:
            did, other = ("sending", "receiving") if sent else ("receiving", "sending")
            yield Notice(
                "other-direction",
                f"in {case.name} the {side} was {did}, and {other} is taken to cost the same",
            )


def _client_sends(case: CaseResult) -> bool:
    return case.params.get("direction") not in ("down", "receive")
