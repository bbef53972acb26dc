"""Expand a table whose lists sweep, and fill `{key}` in its names."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping

from energybench.errors import InputError
from energybench.spelling import suggest

_PLACEHOLDER = re.compile(r"\{([A-Za-z_][A-Za-z0-9_]*)\}")


def swept_keys(table: Mapping[str, object]) -> list[str]:
    return [key for key, value in table.items() if isinstance(value, list) and len(value) > 1]


def size(table: Mapping[str, object]) -> int:
    return math.prod(len(value) for value in table.values() if isinstance(value, list))


def expand(table: Mapping[str, object]) -> Iterator[dict[str, object]]:
    axes = {key: value if isinstance(value, list) else [value] for key, value in table.items()}
    for key, values in axes.items():
        if not values:
            raise InputError(f"the list of '{key}' is empty", "give it a value, or remove the key")
    for values_once in itertools.product(*axes.values()):
        yield dict(zip(axes, values_once, strict=True))


def fill_in(template: str, values: Mapping[str, object]) -> str:
    def written(found: re.Match[str]) -> str:
        if found[1] not in values:
            if found[1] != found[1].lower():  # such as a shell's ${HOME}, and no misspelt key
                return found[0]
            raise InputError(
                f"'{template}' names the unknown key {found[0]}", suggest(found[1], values)
            )
        value = values[found[1]]
        return str(value).lower() if isinstance(value, bool) else str(value)

    return _PLACEHOLDER.sub(written, template)
