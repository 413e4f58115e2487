"""The log of what a command tells the user beside its result."""

from collections.abc import Iterable, Iterator

from neurotrait.errors import listing

FEWEST_SHOWN = 3
"""A page describes no smaller group of people, as that would give their own values away."""

_NAMES_FOLLOW = " This concerns "
_WITHHELD = " (Not shown in reports: "


class Notes:
    """A command's notes, in the order in which they were first made."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._texts = dict.fromkeys(texts)

    def add(self, text: str, about: Iterable[object] | None = None, most: int = 3) -> None:
        """Add a note, unless it is there already.

        A study's report shows `text` to anyone, so it must name no id, file or one person's
        value. Those go in `about`, of which the first `most` are listed.
        """
        if about is not None:
            text = f"{text}{_NAMES_FOLLOW}{listing(about, most)}."
        self._texts[text] = None

    def extend(self, others: "Notes") -> None:
        self._texts.update(others._texts)

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)


def withheld(text: str, instead: str) -> str:
    """Keep a text that may name people anywhere in it, but have reports show another `instead`."""
    return f"{instead}{_WITHHELD}{text})"


def without_names(text: str) -> str:
    """Return the part of a note, or of a reason for leaving someone out, that anyone may see."""
    return text.partition(_WITHHELD)[0].partition(_NAMES_FOLLOW)[0]
