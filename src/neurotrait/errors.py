"""The one error that users can cause, and helpers that word it."""

import errno
from collections.abc import Iterable

_FROM_CONTENT = (errno.EINVAL, errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EOVERFLOW)
"""The system's errors that a file's own name or content can cause."""


class InputError(ValueError):
    """A fault in your files or arguments. The message names the cause and the fix.

    Parameters
    ----------
    message
        What is wrong and what to do, with options written as flags.

    Attributes
    ----------
    for_command_line : str
        The message as the command line shows it. The error's own text names Python's arguments.
    is_reworded : bool
        Whether that text has been put in Python's terms, as it has in any error that you catch.

    Examples
    --------
    >>> import neurotrait
    >>> try:
    ...     neurotrait.fmri.study("cohort", target="group", folds=1, out="one-fold")
    ... except neurotrait.InputError as error:
    ...     print(error)
    ...     print(error.for_command_line)
    `folds` must be between 2 and 10,000, but is 1.
    --folds must be between 2 and 10,000, but is 1.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.for_command_line = message
        self.is_reworded = False

    def reword(self, in_python: str) -> None:
        """Replace the error's own text, and keep the command line's."""
        self.args = (in_python,)
        self.is_reworded = True

    def within(self, place: str) -> "InputError":
        """Return an error that first says where this one arose, in both wordings."""
        error = InputError(f"{place}: {self.for_command_line}")
        if self.is_reworded:
            error.reword(f"{place}: {self}")
        return error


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
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most} more"
    return text


def shorten(text: str, most: int = 80) -> str:
    """Cut a text to at most `most` characters, and end it in dots if it was longer."""
    return text if len(text) <= most else text[: most - 3] + "..."


def counted(count: int, noun: str) -> str:
    """Return '1 person' or '2 people'."""
    plural = noun.removesuffix("person") + "people" if noun.endswith("person") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def check_range(option: str, value: float, low: float, high: float) -> None:
    """Refuse a value that is outside a range, ends included, or is NaN."""
    if not low <= value <= high:
        raise InputError(f"{option} must be between {low:,} and {high:,}, but is {value}.")
