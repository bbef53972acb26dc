"""--instructions: a pass before a case's preparation, in a worker of its own."""

from energybench.agent.errors import CaseError
from energybench.measure.cases import Issuer, LiveCase
from energybench.store.records import Prepared

_OTHER_CODE = (
    "valgrind hides SHA-NI, ADX and AVX-512 from the library, so the instruction counts can be of "
    "other code than was metered"
)


def prepare_and_count(
    case: LiveCase, issue: Issuer, method: str | None, *, warm_up: bool
) -> Prepared:
    """Prepare the case. With a `method`, what is observed includes its instructions."""
    if method is None:
        return case.prepare(issue, warm_up)
    try:
        details = case.count_instructions(issue, method)
        notices = {"instructions-valgrind": _OTHER_CODE} if method == "valgrind" else {}
    except CaseError as error:
        details = {"instructions_per_op": None, "instructions_reason": str(error)}
        notices = {"instructions-skipped": f"no instructions were counted: {error}"}
    prepared = case.prepare(issue, warm_up)
    if prepared.status == "ok":
        prepared.observation.details |= details | {"instructions_method": method}
        prepared.observation.notices |= notices
    return prepared
