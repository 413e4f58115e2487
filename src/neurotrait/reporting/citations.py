"""Citing works in a methods paragraph. A page lists those that it cited."""

import tomllib
from importlib.resources import files
from typing import NamedTuple

_WORKS = tomllib.loads((files("neurotrait.reporting") / "references.toml").read_text("utf-8"))


class _Work(NamedTuple):
    authors_and_year: str
    source: str


class Citations:
    """The works that one page cites. Templates call it as `cite(key)`."""

    def __init__(self) -> None:
        self._cited: set[_Work] = set()

    def __call__(self, key: str) -> str:
        """Return ' (Author year)', or nothing if references.toml has no such work."""
        if key not in _WORKS:
            return ""
        work = _Work(*_WORKS[key])
        self._cited.add(work)
        return f" ({work.authors_and_year})"

    @property
    def references(self) -> list[str]:
        """The works cited so far, in alphabetical order."""
        return [f"{work.authors_and_year}. {work.source}" for work in sorted(self._cited)]
