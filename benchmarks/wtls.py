"""CPU time of WTLS sessions, over that of the same protocol written in plain C."""

import socket
from collections.abc import Iterator

from benchmarks.harness import Row, against
from benchmarks.plain import PRODUCT, PlainC, require_same_bytes, socket_for_c, verified
from energybench.agent import payloads
from energybench.agent.workloads import wtls

# Sessions in a round, and their keys. A compressed one of over 1 MiB always sends the same text.
CASES = {
    "basic handshake": (3, wtls.Params()),
    "variant 3 handshake": (200, wtls.Params("variant-3")),
    "2560 KB": (1, wtls.Params("variant-3", size=2_560_000)),
    "100-byte records": (2, wtls.Params("variant-3", size=100_000, record_size=100)),
    "1100 KB, compressed": (1, wtls.Params("variant-3", size=1_100_000, compress=True)),
}


def measure() -> Iterator[Row]:
    for title, (count, params) in CASES.items():
        yield from _sessions(f"wtls, {title}", count, params.checked())


def _sessions(title: str, count: int, params: wtls.Params) -> list[Row]:
    c = PlainC("wtls.c")
    upload = (payloads.generate(params.payload, params.size), params.size, params.record_size)
    with (
        socket_for_c(socket.AF_INET, socket.SOCK_DGRAM) as client,
        socket_for_c(socket.AF_INET, socket.SOCK_DGRAM) as server,
        verified(wtls.prepare, params) as (operation, seen),
    ):
        server.bind(("127.0.0.1", 0))
        client.connect(server.getsockname())
        server.connect(client.getsockname())
        basic = params.handshake == "basic"
        c.call("start", client.fileno(), server.fileno(), basic, params.compress)
        require_same_bytes(seen, c.sent_bytes("sessions", *upload, 1))
        contenders = {PRODUCT: lambda: operation.run(count)}
        return against(title, c.bound("sessions", *upload, count), contenders)
