"""Rewording an error for Python callers, who write `folds=3` where a command has `--folds 3`.

Every message is written once, with the command line's flags.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

from neurotrait.errors import InputError, shorten
from neurotrait.options import several

_FLAG = re.compile(r"(?<![^\s(`])--(?P<name>[A-Za-z]+(?:-[a-z]+)*)(?![\w-]|\.\w)")
_END_OF_VALUE = r"(?=[.,:;)`]?(?:\s|$))"
_NUMBER = r"-?\d+(?:\.\d+)?"
# After a flag, these are values and not the sentence going on: numbers, placeholders in capitals,
# text with a sign or a digit in it, and a few words that options take.
_SUGGESTED_VALUE = re.compile(
    rf" (?:(?P<numbers>{_NUMBER}(?: {_NUMBER})?)"
    r"|(?P<text>[A-Z]{3,}|[\w-]*[=:,/]\S*?[^\s.,:;)`]|[A-Za-z-]*\d[\w-]*"
    r"|cpu|cuda|none|scale|training|test|shallow|rows|columns|all|r|z))" + _END_OF_VALUE
)


@contextmanager
def python_wording(arguments: Mapping[str, Any]) -> Iterator[None]:
    """Have any `InputError` name arguments instead of flags. `arguments` are the caller's."""
    try:
        yield
    except InputError as error:
        error.args = (in_python(error.for_command_line, arguments),)
        raise


def in_python(message: str, arguments: Mapping[str, Any]) -> str:
    """Replace each flag, and its value if one follows, by the argument as Python writes it."""
    pieces = []
    position = 0
    while flag := _FLAG.search(message, position):
        name = flag["name"].replace("-", "_")
        argument, length = _argument(name, message[flag.end() :], arguments.get(name))
        pieces += [message[position : flag.start()], argument]
        position = flag.end() + length
    return "".join(pieces) + message[position:]


def _argument(name: str, following: str, given: Any) -> tuple[str, int]:
    """Return the argument, and how many of the `following` characters were its value."""
    is_switch = isinstance(given, bool) or name == "overwrite"
    if is_switch and not following.startswith(" must "):
        return f"{name}=True", 0
    for value in _plain_values(given):
        echo = re.match(f" {re.escape(shorten(str(value)))}{_END_OF_VALUE}", following)
        if echo:
            shown = shorten(value) if isinstance(value, str) else value
            return f"{name}={shown!r}", echo.end()
    suggested = _SUGGESTED_VALUE.match(following)
    if not suggested:
        return f"`{name}`", 0
    if suggested["text"]:
        return f"{name}={suggested['text']!r}", suggested.end()
    if " " in suggested["numbers"]:
        return f"{name}=({suggested['numbers'].replace(' ', ', ')})", suggested.end()
    return f"{name}={suggested['numbers']}", suggested.end()


def _plain_values(given: Any) -> list[str]:
    """Return the texts and paths among an argument's values, the longest first."""
    if isinstance(given, Mapping | Real):
        return []
    values = [os.fspath(value) for value in several(given) if isinstance(value, str | os.PathLike)]
    return sorted(values, key=len, reverse=True)
