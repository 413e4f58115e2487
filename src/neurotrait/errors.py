"""The one error that users can cause, and helpers that word it."""

import errno
from collections.abc import Iterable

_FROM_CONTENT = (errno.EINVAL, errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EOVERFLOW)


class InputError(ValueError):
    """A fault in the user's files or options. The message names the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.for_command_line = message
        """The message with flags. In Python, the error's own text names arguments instead."""


class Occupied(InputError):
    """The output exists, and `--overwrite` would replace it."""


def raise_if_passing(error: BaseException) -> None:
    """Raise the machine's own failure, if one lies behind `error`.

    Call this before blaming a file. A lack of memory or a failed read says nothing about the
    file's content, and may not happen again. Libraries often wrap these in errors of their own.
    """
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, MemoryError):
            raise cause from None
        # Parsers raise OSError too: without a number, or after seeking where a header points.
        if isinstance(cause, OSError) and cause.errno not in (None, *_FROM_CONTENT):
            raise cause from None
        cause = cause.__cause__ or cause.__context__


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
