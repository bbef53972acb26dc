"""Quantities as users write them: "16KiB", "100ms", "2Mbit/s", "2%"."""

import math
import re
from collections.abc import Mapping

from energybench.errors import InputError

# Possessive, or a long run of digits or spaces takes minutes to refuse.
_QUANTITY = re.compile(r"\s*+([-+]?(?>\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*+(\S*+)\s*+")
_BYTES = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_SECONDS = {"": 1, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "min": 60, "h": 3600}
_BYTES_PER_S = {f"{unit}/s": size for unit, size in _BYTES.items()} | {
    f"{prefix}{unit}": bits / 8
    for prefix, bits in {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}.items()
    for unit in ("bit", "bit/s", "bps")
}


def parse_quantity(value: object, units: Mapping[str, float], what: str, example: str) -> float:
    """Return a number, or text with one of the lower-case `units`, as a float of zero or more."""
    found = _QUANTITY.fullmatch(str(value))
    if not found or found[2].lower() not in units:
        raise InputError(f"{value!r} is not {what}", f"write it like {example}")
    number = float(found[1]) * units[found[2].lower()]
    if number < 0 or not math.isfinite(number):
        raise InputError(f"{value!r} is out of range for {what}", f"write it like {example}")
    return number


def parse_size_bytes(value: object) -> int:
    size = parse_quantity(value, {"": 1, **_BYTES}, "a size", "64, 16KiB (×1024) or 1MB (×1000)")
    if not math.isclose(size, round(size), rel_tol=1e-12):
        raise InputError(f"{value!r} is not a whole number of bytes", f"write {round(size)}")
    return round(size)


def parse_duration_s(value: object) -> float:
    return parse_quantity(value, _SECONDS, "a duration", "0.5, 100ms, 2s or 5min")


def parse_rate_bytes_per_s(value: object) -> float:
    if re.search(r"b/[sS]|B[pP][sS]", str(value)):
        raise InputError(f"{value!r} could mean bits or bytes", "write 2Mbit/s or 250KB/s")
    return parse_quantity(value, {"": 1, **_BYTES_PER_S}, "a data rate", "200KB/s or 2Mbit/s")


def parse_fraction(value: object) -> float:
    """Read "2%" or 0.02. A bare 2 is refused, since it could mean either 2% or 200%."""
    fraction = parse_quantity(value, {"": 1, "%": 0.01}, "a percentage", "2%")
    if fraction >= 1 and "%" not in str(value):
        raise InputError(f"{value!r} is not a percentage", f"write {value}%")
    return fraction
