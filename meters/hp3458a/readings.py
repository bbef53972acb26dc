"""The 3458A's stream of readings, without I/O."""

import numpy as np

from energybench.power.samples import Flag, Samples
from energybench.power.shunt import Shunt

READING_BYTES = 4
_OVERRANGE = 1.2


class Decoder:
    """Big-endian 32-bit counts, with no header and no separators, into watts."""

    def __init__(self, volts_per_count: float, range_v: float, shunt: Shunt) -> None:
        self.count = 0
        self._volts_per_count = volts_per_count
        self._limit_counts = min(_OVERRANGE * range_v / volts_per_count, 2**31 - 2)
        self._shunt = shunt
        self._pending = b""

    def feed(self, chunk: bytes, stamp_ns: int) -> Samples:
        data = self._pending + chunk
        whole = len(data) // READING_BYTES
        self._pending = data[whole * READING_BYTES :]
        counts = np.frombuffer(data, ">i4", whole).astype(np.float64)
        flag = np.where(np.abs(counts) > self._limit_counts, Flag.CLIPPED, Flag.GOOD)
        flag[counts == 0] = Flag.MISSING
        power_w = self._shunt.power_w(counts * self._volts_per_count)
        self.count += whole
        return Samples.block(self.count - whole, stamp_ns, power_w, flag)
