"""Read a table of measured transfers: a column of sizes, and columns of energy."""

import csv
import io
import math
import re
from dataclasses import dataclass
from pathlib import Path

from energybench.errors import InputError
from energybench.textfile import read_text

MAX_BYTES = 2**20
MAX_ROWS = 2000

_JOULES = {"j": 1.0, "joules": 1.0, "mj": 1e-3, "uj": 1e-6, "µj": 1e-6, "kj": 1e3}
_BYTES = {"bytes": 1, "b": 1, "kb": 1e3, "kib": 2**10, "mb": 1e6, "mib": 2**20}
_BLANK = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_GROUPED = r"[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+"
_SPACES = " '\u00a0\u202f\u2019"

Row = tuple[int, list[str]]  # its line number, and its cells


@dataclass(frozen=True)
class Transfers:
    """One energy column. Rows where it is blank are left out."""

    column: str
    size_column: str
    sizes_bytes: tuple[float, ...]
    energies_j: tuple[float, ...]


def read_transfers(path: Path) -> dict[str, Transfers]:
    delimiter, names, rows = _split(read_text(path, MAX_BYTES), path)
    if len(rows) > MAX_ROWS:
        raise InputError(f"{path} has over {MAX_ROWS} rows", "give one row for each size")
    size_index = _size_index(names, path)
    energy_indices = [index for index, name in enumerate(names) if _unit(name) in _JOULES]
    if len({names[index] for index in energy_indices}) < len(energy_indices):
        raise InputError(f"{path} has two energy columns of one name", "rename one of them")
    used = [size_index, *energy_indices]
    mark = _decimal_mark([cells[index] for _, cells in rows for index in used], delimiter, path)
    sizes_bytes = _column(path, rows, size_index, names[size_index], mark)
    tables = {}
    for index in energy_indices:
        pairs = []
        energies_j = _column(path, rows, index, names[index], mark)
        for (line, _), size_bytes, energy_j in zip(rows, sizes_bytes, energies_j, strict=True):
            if energy_j is None:
                continue
            if size_bytes is None or not energy_j:
                raise InputError(
                    f"{path}, line {line}: the size is blank, or {names[index]} is zero",
                    "give each row a size and an energy over zero, or remove it",
                )
            pairs.append((size_bytes, energy_j))
        tables[names[index]] = Transfers(
            names[index], names[size_index], tuple(p[0] for p in pairs), tuple(p[1] for p in pairs)
        )
    return tables


def _unit(name: str) -> str:
    words = re.findall(r"[^\W_]+", name.lower().replace("\u03bc", "µ"))
    parted = len(words) > 1 and words[-2] in ("k", "m", "u", "µ")  # "Energy m J" is not in J
    return "" if not words or parted or "/" in name or "per" in words else words[-1]


def _split(text: str, path: Path) -> tuple[str, list[str], list[Row]]:
    """Find the delimiter and the header, below any title, and return the rows under it."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error:
            continue
        for position, (_, names) in enumerate(rows):
            units = set(map(_unit, names))
            if units & _JOULES.keys() and units & _BYTES.keys():
                return delimiter, names, _body(rows[position + 1 :], names, path)
    raise InputError(
        f"{path} has no header with a size and an energy",
        "save it as CSV, and end each name with its unit: payload_bytes, upload_mj",
    )


def _body(rows: list[Row], names: list[str], path: Path) -> list[Row]:
    body = []
    for line, cells in rows:
        if not any(cells) or cells[0].startswith(("#", "```")) or cells == names:
            continue
        if any(cells[len(names) :]):
            raise InputError(
                f"{path}, line {line} has more cells than the header",
                "put quotes around numbers that hold a comma",
            )
        body.append((line, cells + [""] * (len(names) - len(cells))))
    return body


def _size_index(names: list[str], path: Path) -> int:
    sizes = [index for index, name in enumerate(names) if _unit(name) in _BYTES]
    chosen = [index for index in sizes if re.search("payload|size", names[index], re.IGNORECASE)]
    if len(chosen or sizes) > 1:
        raise InputError(
            f"{path} has several columns of sizes", "put 'payload' in the name of the one to fit"
        )
    return (chosen or sizes)[0]


def _decimal_mark(cells: list[str], delimiter: str, path: Path) -> str:
    """Tell "." from ",", by the cells that can be read only one way."""
    either = None
    for cell in cells:
        point, comma = _number(cell, "."), _number(cell, ",")
        if (point is None) != (comma is None):
            return "," if point is None else "."
        if point != comma:
            either = cell
    # Semicolons come from where a point groups thousands.
    if either and ("," in either or delimiter == ";"):
        raise InputError(
            f"{path}: the mark in '{either}' could stand for decimals or thousands",
            "save it with commas between cells, decimal points, and no thousands separator",
        )
    return "."


def _number(cell: str, mark: str) -> float | None:
    marks = _SPACES + ("," if mark == "." else ".")
    whole = _GROUPED.format(marks=marks)
    if not re.fullmatch(rf"\+?(?:{whole}|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?", cell):
        return None
    try:
        return float(re.sub(f"[{marks}]", "", cell).replace(",", "."))
    except ValueError:
        return None


def _column(path: Path, rows: list[Row], index: int, name: str, mark: str) -> list[float | None]:
    factor = (_JOULES | _BYTES)[_unit(name)]
    values: list[float | None] = []
    for line, cells in rows:
        if cells[index].lower() in _BLANK:
            values.append(None)
            continue
        number = _number(cells[index], mark)
        if number is None or (number and not -15 < math.log10(number) < 15):
            raise InputError(
                f"{path}, line {line}: '{cells[index][:40]}' in {name} is no number of 0 or more",
                f"write a bare number with '{mark}' for decimals, or remove the row",
            )
        if _unit(name) in ("bytes", "b") and number % 1:
            raise InputError(
                f"{path}, line {line}: '{cells[index]}' is not a whole number of bytes",
                "write it with no thousands separator",
            )
        values.append(number * factor)
    return values
