"""The one error that users can cause, and helpers that word it."""

from collections.abc import Iterable


class InputError(ValueError):
    """A fault in the user's files or options. The message names the cause and the fix."""


class Occupied(InputError):
    """The output exists, and `--overwrite` would replace it."""


def listing(items: Iterable[object], most: int = 5) -> str:
    """Join the first few items, and count the rest."""
    names = [shorten(str(item)) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def shorten(text: str, most: int = 80) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def counted(count: int, noun: str) -> str:
    """Return '1 person' or '2 people'."""
    plural = "people" if noun == "person" else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def check_range(option: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{option} must be between {low:,} and {high:,}, but is {value}.")
