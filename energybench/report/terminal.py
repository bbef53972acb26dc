"""Tables and paragraphs for a terminal of 80 columns. Users' text is never read as markup."""

import io
import shutil
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from energybench.report.text import printable

WIDTH = 80
_WRAPPED_WIDTH = 12  # no column of words is made narrower
_PLACE = "\uffff"  # `printable` lets none through
_RULED = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)


@dataclass(frozen=True)
class _Plan:
    fixed: dict[int, int]  # widths by column; rich shares the rest among the others
    names: int = 0  # their column
    too_long: Collection[int] = ()  # the rows whose name gets a line of its own


def render_table(
    headers: Sequence[str], rows: Sequence[Sequence[str]], left: Collection[int] = (0,)
) -> str:
    """Lay out a table. The columns numbered in `left` are text, and wrap; the rest are figures.

    The first column that may wrap holds the rows' names, which people copy and search for. So a
    name that its column would break gets a line of its own, above the rest of its row.
    """
    cells = [[_text(cell) for cell in row] for row in rows]
    plan = _plan(headers, cells, left)
    cells, lifted = _lift(cells, plan.names, plan.too_long)
    table = Table(box=_RULED, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for number, header in enumerate(headers):
        table.add_column(
            _text(header),
            justify="left" if number in left else "right",
            overflow="fold",
            width=plan.fixed.get(number),
            min_width=min(plan.fixed.get(number, _WRAPPED_WIDTH), _WRAPPED_WIDTH),
        )
    for row in cells:
        table.add_row(*row)
    # A table that cannot fit runs wide: cutting a figure short would change it.
    least = [plan.fixed.get(number, _WRAPPED_WIDTH) for number in range(len(headers))]
    return _put_back(_render(table, max(_screen_width(), _span(least))), lifted)


def render_paragraph(text: str) -> str:
    return _render(_text(text), _screen_width())


def print_table(
    headers: Sequence[str], rows: Sequence[Sequence[str]], left: Collection[int] = (0,)
) -> None:
    print(render_table(headers, rows, left))


def _text(text: str) -> Text:
    encoding = sys.stdout.encoding or "utf-8"
    # Replaced before the layout, since "+-" is wider than "±".
    return Text(printable(text).encode(encoding, "energybench.ascii").decode(encoding))


def _plan(headers: Sequence[str], rows: list[list[Text]], left: Collection[int]) -> _Plan:
    widths = [max((row[n].cell_len for row in rows), default=0) for n in range(len(headers))]
    roomy = sum(max(len(h), width) + 2 for h, width in zip(headers, widths, strict=True)) <= WIDTH
    header_widths = [len(h) if roomy else max(map(len, h.split()), default=0) for h in headers]
    widths = [max(pair) for pair in zip(header_widths, widths, strict=True)]
    wrapping = [n for n, width in enumerate(widths) if n in left and width > _WRAPPED_WIDTH]
    if not wrapping or _span(widths) <= _screen_width():
        return _Plan(dict(enumerate(widths)))

    fixed = {n: width for n, width in enumerate(widths) if n not in wrapping}
    least = [fixed.get(n, _WRAPPED_WIDTH) for n in range(len(headers))]
    spare, names = max(_screen_width() - _span(least), 0), wrapping[0]
    # Beside other prose, or as the last column, it may be prose too, and wraps between words.
    is_prose = len(wrapping) > 1 or names == len(headers) - 1
    needs = [_longest_word(row[names]) if is_prose else row[names].cell_len for row in rows]
    room = _WRAPPED_WIDTH + (spare // 2 if len(wrapping) > 1 else spare)
    share = min(widths[names], _WRAPPED_WIDTH + spare // len(wrapping)) if is_prose else 1
    fixed[names] = max(share, header_widths[names], *(need for need in needs if need <= room))
    return _Plan(fixed, names, {number for number, need in enumerate(needs) if need > room})


def _screen_width() -> int:
    return max(WIDTH, shutil.get_terminal_size().columns) if sys.stdout.isatty() else WIDTH


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + 2 * (len(widths) - 1)


def _longest_word(text: Text) -> int:
    return max(map(cell_len, text.plain.split()), default=0)


def _lift(
    rows: list[list[Text]], column: int, too_long: Collection[int]
) -> tuple[list[list[Text]], list[Text]]:
    """Divide such rows after their name, and mark its place: rich has no cell that spans."""
    divided, names = [], []
    for number, row in enumerate(rows):
        if number in too_long:
            names.append(row[column])
            divided += [[*row[:column], Text(_PLACE)], [Text()] * (column + 1) + row[column + 1 :]]
        else:
            divided.append(row)
    return divided, names


def _put_back(table: str, names: Sequence[Text]) -> str:
    lines, waiting = [], iter(names)
    for line in filter(None, table.split("\n")) if names else [table]:
        before, place, _ = line.partition(_PLACE)
        if not place:
            lines.append(line)
            continue
        name = next(waiting)
        if cell_len(before) + name.cell_len <= _screen_width():
            lines.append(before + name.plain)
        else:
            lines += filter(None, [before.rstrip(), _render(name, _screen_width())])
    return "\n".join(lines)


def _render(content: Table | Text, width: int) -> str:
    buffer = io.StringIO()
    Console(file=buffer, width=width, color_system=None).print(content)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())
