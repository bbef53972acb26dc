"""From the number in a line to watts."""

from collections.abc import Callable

from energybench.errors import MeterError
from energybench.power.shunt import Shunt

POWER_UNITS = ("W", "mW", "uW", "kW")
_UNITS = (*POWER_UNITS, "A", "mA", "uA", "V", "mV", "uV", "Wh", "mWh", "kWh", "J", "mJ", "VA")
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e-3, "u": 1e-6}
# No device here takes megawatts. A lone a, v or j is more often a name than a unit.
_SPELLINGS = {unit.lower(): unit for unit in _UNITS if unit not in ("A", "V", "J")} | {
    f"{prefix_word}{base_word}{plural}": prefix + base
    for prefix_word, prefix in {"": "", "kilo": "k", "milli": "m", "micro": "u"}.items()
    for base_word, base in {"watt": "W", "amp": "A", "ampere": "A", "volt": "V"}.items()
    for plural in ("", "s")
}


def unit_named(word: str) -> str | None:
    """Return the unit that a word such as mW, mw or milliwatts means."""
    return word if word in _UNITS else _SPELLINGS.get(word.lower())


def converter(
    unit: str, scale: float, supply_v: float | None, shunt_ohm: float | None
) -> tuple[Callable[[float], float], float]:
    """Return the conversion, and about how many watts one unit of the number is."""
    prefix, base = unit[:-1], unit[-1]
    if prefix not in _PREFIXES or base not in "WAV":
        raise MeterError(
            f"that column is in {unit}, which is not power, current or voltage",
            "give another column=",
        )
    needs = {"W": (False, False), "A": (True, False), "V": (True, True)}[base]
    if (supply_v is not None, shunt_ohm is not None) != needs:
        raise MeterError(
            f"that column is read in {unit}",
            "give neither supply= nor shunt= for watts, supply= for amperes, and both for the "
            "volts across a shunt; unit= names the unit of a bare number",
        )
    factor = scale * _PREFIXES[prefix]
    if supply_v is not None and shunt_ohm is not None:
        shunt = Shunt(shunt_ohm, supply_v)
        return lambda number: shunt.power_w(number * factor), abs(factor) * supply_v / shunt_ohm
    factor *= supply_v or 1
    return factor.__mul__, abs(factor)
