"""The units that instruments write."""

import enum
import unicodedata
from dataclasses import dataclass


class Quantity(enum.StrEnum):
    POWER = "power"
    ENERGY = "energy"
    CURRENT = "current"
    CHARGE = "charge"
    VOLTAGE = "voltage"
    TIME = "time"


@dataclass(frozen=True)
class Unit:
    symbol: str
    quantity: Quantity
    factor: float  # to SI


_PREFIXES = {
    "": (1.0, ""),
    "k": (1e3, "k kilo"),
    "m": (1e-3, "m milli"),
    "µ": (1e-6, "u \u03bc micro"),
    "n": (1e-9, "n nano"),
}
_BASES = (
    ("W", Quantity.POWER, 1, "w watt watts"),
    ("J", Quantity.ENERGY, 1, "j joule joules ws wattsecond wattseconds"),
    ("Wh", Quantity.ENERGY, 3600, "wh whr watthour watthours"),
    ("A", Quantity.CURRENT, 1, "a amp amps ampere amperes adc"),
    ("Ah", Quantity.CHARGE, 3600, "ah ahr amphour amphours amperehour amperehours"),
    ("V", Quantity.VOLTAGE, 1, "v volt volts vdc"),
    ("s", Quantity.TIME, 1, "s sec secs second seconds"),
)
_UNITS = {
    written + spelling: Unit(prefix + symbol, quantity, scale * factor)
    for prefix, (scale, prefixes) in _PREFIXES.items()
    for written in prefixes.split(" ")
    for symbol, quantity, factor, spellings in _BASES
    for spelling in spellings.split()
}
_UNITS |= {
    spelling: Unit(symbol, Quantity.TIME, factor)
    for symbol, factor, spellings in (
        ("min", 60, "min mins minute minutes"),
        ("h", 3600, "h hr hrs hour hours"),
        ("d", 86400, "d days"),
        ("ms", 1e-3, "millis"),
        ("µs", 1e-6, "micros"),
    )
    for spelling in spellings.split()
}
UNITS = {unit.symbol: unit for unit in _UNITS.values()}


def parse_unit(text: str) -> Unit | None:
    """Read a unit in any letter case. MW, MJ and MWh are none: they may be mega or milli."""
    text = text.strip()
    if text[:2] in ("MW", "MJ"):
        return None
    return _UNITS.get(unicodedata.normalize("NFKC", text).lower())
