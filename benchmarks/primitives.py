"""CPU time of primitives against a plain C loop, and of DEFLATE against fresh data."""

import ctypes
import dataclasses
import functools
import re
import shutil
import subprocess
import time
import zlib
from collections.abc import Iterator
from typing import Literal

from benchmarks.harness import ROUNDS, Row, against, median_row, no_figure
from benchmarks.plain import PRODUCT, PlainC, verified
from energybench.agent import payloads
from energybench.agent.workloads import compress, primitive

_BATCH_S = 0.003
_ROUND_BYTES = 2**16
_SPEED_BYTES = 16384  # the size at which `openssl speed` is run too
SPEED_ROUNDS = 6  # few, since it runs for whole seconds
# The algorithm, its operation, the size, the C loop, and the limit.
_CASES = (
    ("aes-128-gcm", "encrypt", 16, "seal", 1.10),
    ("aes-128-gcm", "encrypt", 1024, "seal", 1.05),
    ("aes-128-gcm", "encrypt", 16384, "seal", 1.05),
    ("chacha20-poly1305", "encrypt", 1024, "seal", 1.05),
    ("aes-128-cbc", "encrypt", 1024, "encrypt_on", 1.05),
    ("aes-128-ctr", "encrypt", 1024, "encrypt_on", 1.05),
    ("sha256", "digest", 16, "digest", 1.10),
    ("sha256", "digest", 1024, "digest", 1.05),
    ("sha256", "digest", 16384, "digest", 1.05),
    ("hmac-sha256", "mac", 1024, "mac", 1.05),
    ("rsa2048", "sign", 32, "sign", 1.05),
    ("rsa2048", "verify", 32, "verify", 1.05),
    ("ecdsa-p256", "sign", 32, "sign", 1.05),
    ("ecdsa-p256", "verify", 32, "verify", 1.05),
    ("ed25519", "sign", 32, "sign", 1.05),
    ("x25519", "derive", 0, "derive", 1.05),
)


def measure() -> Iterator[Row]:
    c = PlainC("primitives.c")
    c.call("start")
    for case in _CASES:
        yield from _primitive(c, *case)
    for size in (1024, 8192):
        yield from _deflate(c, "compress", size)
        yield from _deflate(c, "decompress", size)


def _primitive(
    c: PlainC, name: str, operation: str, size: int, loop: str, limit: float
) -> list[Row]:
    if operation == "encrypt":
        c.call("choose_cipher", name)
    elif operation in ("sign", "verify", "derive"):
        c.call("choose_key", name)
    count = max(round(_BATCH_S / _loop_s(c, loop, 200, size)), 8)
    title = f"{name} {operation}" + f" of {size} B" * bool(size)
    params = primitive.Params(name, operation, size)
    in_cryptography = dataclasses.replace(params, library="cryptography")
    with (
        verified(primitive.prepare, params) as (ours, _),
        verified(primitive.prepare, in_cryptography) as (theirs, _),
    ):
        contenders = {
            PRODUCT: functools.partial(ours.run, count),
            "cryptography": functools.partial(theirs.run, count),
        }
        rows = against(title, c.bound(loop, count, size), contenders, {PRODUCT: limit})
    if size != _SPEED_BYTES:
        return rows
    speed = f"{title}: openssl speed"
    if not shutil.which("openssl"):
        return [*rows, no_figure(speed, "openssl is not installed")]
    rounds = range(SPEED_ROUNDS)
    ratios = [_speed_s(name, size) / _loop_s(c, loop, 100 * count, size) for _ in rounds]
    return [*rows, median_row(speed, ratios)]


def _loop_s(c: PlainC, loop: str, count: int, size: int) -> float:
    """Return the CPU time of one operation, by the C loop."""
    start_s = time.process_time()
    c.call(loop, count, size)
    return (time.process_time() - start_s) / count


def _speed_s(name: str, size: int) -> float:
    """Return the CPU time of one operation, by `openssl speed`."""
    command = ["openssl", "speed", "-mr", "-seconds", "1", "-bytes", str(size), "-evp", name]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    (bytes_per_s,) = re.findall(r"^\+F:.*:([\d.]+)$", output, re.M)
    return size / float(bytes_per_s)


def _deflate(c: PlainC, operation: Literal["compress", "decompress"], size: int) -> list[Row]:
    """The reference never sees a block twice, while the tape has been round its own many times."""
    count, unpack, rounds = _ROUND_BYTES // size, operation == "decompress", []
    text = _fresh_text()
    for start in range(0, len(text), _ROUND_BYTES):
        blocks = [text[at : at + size] for at in range(start, start + _ROUND_BYTES, size)]
        blocks = [zlib.compress(block, 6, -15) for block in blocks] if unpack else blocks
        rounds.append((b"".join(blocks), (ctypes.c_uint * count)(*map(len, blocks))))
    fresh = iter(rounds)
    with verified(compress.prepare, compress.Params(operation, size=size)) as (tape, _):
        tape.run(4 * compress.ROTATION_BYTES // size)
        control, row = against(
            f"{operation} of {size} B, against fresh data",
            lambda: c.call("zlib_blocks", unpack, *next(fresh), count),
            {PRODUCT: lambda: tape.run(count)},
            {PRODUCT: 1.10},
        )
    return [control, dataclasses.replace(row, at_least=0.90)]


@functools.cache
def _fresh_text() -> bytes:
    """Return the text that follows the workload's, enough for the reference and its control."""
    end = payloads.DISTINCT_BYTES + 2 * (ROUNDS + 1) * _ROUND_BYTES
    text, pieces = bytearray(), payloads.pieces("text")
    while len(text) < end:
        text += next(pieces)
    return bytes(text[payloads.DISTINCT_BYTES : end])
