"""The Diffie-Hellman primes of RFC 7919, which it defines by the digits of e and an offset."""

import functools

_OFFSETS = {2048: 560316, 3072: 2625351, 4096: 5736041, 6144: 15705020, 8192: 10965728}
_GUARD_BITS = 64
SIZES_BITS = tuple(_OFFSETS)


@functools.cache
def prime(bits: int) -> int:
    scaled_e, term, divisor = 0, 1 << (bits - 130 + _GUARD_BITS), 0
    while term:
        scaled_e, divisor = scaled_e + term, divisor + 1
        term //= divisor
    middle = (scaled_e >> _GUARD_BITS) + _OFFSETS[bits]
    return (1 << bits) - (1 << (bits - 64)) + (middle << 64) - 1
