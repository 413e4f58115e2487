"""Finding people's ids in file names and in other tables. Nothing is ever paired by position."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from neurotrait.errors import InputError, listing
from neurotrait.notes import Notes

ID = "participant_id"
# A dot between digits is part of a word: `08.1` is not `08`.
_WORD = re.compile(r"(?:[^\W_]|(?<=\d)\.(?=\d))+")
_SUBJECT = re.compile(r"(?<![^\W_])sub-", re.IGNORECASE)
_ENDING = re.compile(r"(\.[dp][a-z]+\.nii|\.nii\.gz|\.\w+)$")
_NOT_A_PERSON = frozenset({"run", "ses", "session", "task", "acq", "echo", "res", "visit", "scan"})


class Matches(NamedTuple):
    ids: list[str | None]
    """For each name, the table's id, if it has one."""
    notes: Notes


class _Span(NamedTuple):
    text: str
    part: int
    start: int
    end: int


def plain_id(text: str) -> str:
    """Drop what never tells two people apart: letter case and the `sub-` prefix."""
    return re.sub(r"^sub(?:[-_]|(?=\d))", "", _composed(text).strip().casefold())


def bare_id(text: str) -> str:
    """Drop leading zeros too."""
    return unpadded(plain_id(text))


def match_ids(names: Sequence[str], ids: Sequence[str]) -> Matches:
    """Match the ids of a second table to `ids`."""
    return _match(names, [[_Span(plain_id(name), 0, 0, 0)] for name in names], ids)


def match_files(files: Sequence[PurePath], ids: Sequence[str]) -> Matches:
    """Find each file's person, from whole words in its name or its folders' names."""
    return _match([str(file) for file in files], [list(_spans(file)) for file in files], ids)


def stem_of(name: str) -> str:
    return _ENDING.sub("", name)


def apparent_id(file: PurePath) -> str:
    """Name a file's person when the table cannot."""
    found = re.search(r"sub-[^\W_]+", str(file))
    return found[0] if found else stem_of(file.name)


def file_stem(id_: str) -> str:
    """Return a name for a person's file that stays in its folder: `../x` becomes `..%2Fx`."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|%]', lambda found: f"%{ord(found[0]):02X}", id_)


def unpadded(text: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", text)


def _composed(text: str) -> str:
    """Join letters and their accents, which macOS stores apart in file names."""
    return unicodedata.normalize("NFC", text)


def _spans(file: PurePath) -> Iterator[_Span]:
    parts = list(map(_composed, [*file.parent.parts, stem_of(file.name)]))
    labelled = any(_SUBJECT.search(part) for part in parts)
    for index, part in enumerate(parts):
        words = list(_WORD.finditer(part))
        subjects = [found.start() for found in _SUBJECT.finditer(part)]
        for i, first in enumerate(words):
            if i and words[i - 1][0].casefold() in _NOT_A_PERSON:
                continue
            for last in words[i:]:
                # Where a path says `sub-`, its other numbers are runs and visits.
                if not labelled or any(first.start() <= at < last.end() for at in subjects):
                    text = plain_id(part[first.start() : last.end()])
                    yield _Span(text, index, first.start(), last.end())


def _match(names: Sequence[str], spans: list[list[_Span]], ids: Sequence[str]) -> Matches:
    exact = {plain_id(id_): [id_] for id_ in ids}
    hits = [_best(name, own, exact) for name, own in zip(names, spans, strict=True)]
    taken = {hit[0] for hit in hits if hit}
    bare = defaultdict(list)
    for id_ in ids:
        if id_ not in taken:
            bare[unpadded(plain_id(id_))].append(id_)
    spellings: dict[str, str] = {}
    for i, name in enumerate(names):
        if hits[i]:
            continue
        loose = {s.text: bare[key] for s in spans[i] if (key := unpadded(s.text)) in bare}
        hits[i] = hit = _best(name, spans[i], loose)
        if hit and spellings.setdefault(*hit) != hit[1]:
            raise InputError(
                f"The id {hit[0]} could be {spellings[hit[0]]} or {hit[1]}, which differ only in "
                "leading zeros. Write each id the same way everywhere."
            )
    notes = Notes()
    if spellings:
        pairs = (f"{id_} = {spelling}" for id_, spelling in spellings.items())
        notes.add("Ids were joined despite different leading zeros.", about=pairs)
    return Matches([hit[0] if hit else None for hit in hits], notes)


def _best(name: str, spans: list[_Span], known: dict[str, list[str]]) -> tuple[str, str] | None:
    """Return the id and its spelling in `name`. A longer id beats one that it contains."""
    spans = [span for span in spans if span.text in known]
    found = {
        id_: a.text
        for a in spans
        if not any(
            a != b and a.part == b.part and b.start <= a.start <= a.end <= b.end for b in spans
        )
        for id_ in known[a.text]
    }
    if len(found) > 1:
        raise InputError(
            f"{name} fits more than one id in the table: {listing(found)}. "
            "Write the ids in full, or name files like sub-<id>_run-1."
        )
    return next(iter(found.items()), None)
