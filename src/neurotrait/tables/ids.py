"""Finding people's ids in file names and in other tables. Nothing is ever paired by position."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

from neurotrait.errors import InputError, listing
from neurotrait.notes import Notes

ID = "participant_id"
# A dot between digits is part of a word: `08.1` is not `08`.
_WORD = re.compile(r"(?:[^\W_]|(?<=\d)\.(?=\d))+")
_SUBJECT = re.compile(r"(?<![^\W_])sub-", re.IGNORECASE)
_ENDING = re.compile(r"(\.[dp][a-z]+\.nii|\.nii\.gz|\.\w+)$")
# What follows one of these words is no id.
_NOT_A_PERSON = frozenset({"run", "ses", "session", "task", "acq", "echo", "res", "visit", "scan"})


class Matches(NamedTuple):
    """Whose files or rows some names are, and what the user should know about the matching."""

    ids: list[str | None]
    """For each name, the table's id, if it has one."""
    notes: Notes


class _Span(NamedTuple):
    """A stretch of whole words in a path, which may be an id."""

    text: str
    """The words, as `plain_id` spells them."""
    part: int = 0
    """The index of the folder or file name in which they stand, from `start` up to `end`."""
    start: int = 0
    end: int = 0

    def lies_within(self, other: "_Span") -> bool:
        """Whether this is a part of a longer span."""
        inside = self.part == other.part and other.start <= self.start and self.end <= other.end
        return inside and self != other


class _Match(NamedTuple):
    id_: str
    """The id, as the table has it."""
    spelling: str
    """The id, as the matched name has it."""


def plain_id(text: str) -> str:
    """Drop what never tells two people apart: letter case and the `sub-` prefix."""
    return re.sub(r"^sub(?:[-_]|(?=\d))", "", _composed(text).strip().casefold())


def bare_id(text: str) -> str:
    """Return the `plain_id` without leading zeros."""
    return unpadded(plain_id(text))


def match_ids(names: Sequence[str], ids: Sequence[str]) -> Matches:
    """Match the ids of a second table to `ids`."""
    return _match(names, [[_Span(plain_id(name))] for name in names], ids)


def match_files(files: Sequence[PurePath], ids: Sequence[str]) -> Matches:
    """Find each file's person, from whole words in its name or its folders' names."""
    return _match([str(file) for file in files], [list(_spans(file)) for file in files], ids)


def stem_of(name: str) -> str:
    """Drop a file name's ending, which may be a double one such as `.nii.gz`."""
    return _ENDING.sub("", name)


def apparent_id(file: PurePath) -> str:
    """Name a file's person when the table cannot."""
    subject = re.search(r"sub-[^\W_]+", str(file))
    return subject[0] if subject else stem_of(file.name)


def file_stem(id_: str) -> str:
    """Return a name for a person's file that stays in its folder: `../x` becomes `..%2Fx`."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|%]', lambda match: f"%{ord(match[0]):02X}", id_)


def unpadded(text: str) -> str:
    """Drop the leading zeros of every number in `text`."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", text)


def _composed(text: str) -> str:
    """Join letters and their accents, which macOS stores apart in file names."""
    return unicodedata.normalize("NFC", text)


def _spans(file: PurePath) -> Iterator[_Span]:
    """Yield each stretch of words, in a file's name and its folders' names, that may be an id."""
    parts = [_composed(part) for part in (*file.parent.parts, stem_of(file.name))]
    says_sub = any(_SUBJECT.search(part) for part in parts)
    for part_index, part in enumerate(parts):
        words = list(_WORD.finditer(part))
        sub_starts = [match.start() for match in _SUBJECT.finditer(part)]
        for i, first_word in enumerate(words):
            if i > 0 and words[i - 1][0].casefold() in _NOT_A_PERSON:
                continue
            start = first_word.start()
            for last_word in words[i:]:
                end = last_word.end()
                # Where a path says `sub-`, its other numbers are runs and visits.
                if not says_sub or any(start <= sub_start < end for sub_start in sub_starts):
                    yield _Span(plain_id(part[start:end]), part_index, start, end)


def _match(names: Sequence[str], spans: list[list[_Span]], ids: Sequence[str]) -> Matches:
    """Match each name by its `spans`: first exactly, and then despite leading zeros."""
    by_plain_id = {plain_id(id_): [id_] for id_ in ids}
    matches = [
        _best_match(name, spans_of_name, by_plain_id)
        for name, spans_of_name in zip(names, spans, strict=True)
    ]

    taken = {match.id_ for match in matches if match}
    free_by_bare_id = defaultdict(list)
    for id_ in ids:
        if id_ not in taken:
            free_by_bare_id[bare_id(id_)].append(id_)
    spellings: dict[str, str] = {}
    for i, name in enumerate(names):
        if matches[i] is None:
            match = _match_despite_zeros(name, spans[i], free_by_bare_id)
            if match is not None:
                _record_spelling(spellings, match)
                matches[i] = match

    notes = Notes()
    if spellings:
        pairs = (f"{id_} = {spelling}" for id_, spelling in spellings.items())
        notes.add(
            "Ids that differ only in leading zeros were treated as the same person.", about=pairs
        )
    return Matches([match.id_ if match else None for match in matches], notes)


def _match_despite_zeros(
    name: str, spans: list[_Span], by_bare_id: Mapping[str, list[str]]
) -> _Match | None:
    ids_by_text = {}
    for span in spans:
        bare_text = unpadded(span.text)
        if bare_text in by_bare_id:
            ids_by_text[span.text] = by_bare_id[bare_text]
    return _best_match(name, spans, ids_by_text)


def _record_spelling(spellings: dict[str, str], match: _Match) -> None:
    """Remember how an id was spelt, and refuse a second spelling, which may be another person."""
    earlier = spellings.setdefault(match.id_, match.spelling)
    if earlier != match.spelling:
        raise InputError(
            f"The id {match.id_} could be {earlier} or {match.spelling}, which differ only in "
            "leading zeros. Write each id the same way everywhere."
        )


def _best_match(
    name: str, spans: list[_Span], ids_by_text: Mapping[str, list[str]]
) -> _Match | None:
    """Return the one id that `name` holds, if any. A longer id beats one that it contains."""
    fitting = [span for span in spans if span.text in ids_by_text]
    matches = {}
    for span in fitting:
        if not any(span.lies_within(other) for other in fitting):
            for id_ in ids_by_text[span.text]:
                matches[id_] = _Match(id_, span.text)
    if len(matches) > 1:
        raise InputError(
            f"{name} fits more than one id in the table: {listing(matches)}. "
            "Write the ids in full, or name files like sub-<id>_run-1."
        )
    return next(iter(matches.values()), None)
