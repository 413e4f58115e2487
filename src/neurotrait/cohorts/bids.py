"""BIDS-style names (`sub-01_task-rest_run-1_bold.nii.gz`), and choosing among them."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import Any

from neurotrait.errors import InputError, counted, listing, raise_if_passing
from neurotrait.notes import Notes
from neurotrait.tables.ids import bare_id, stem_of, unpadded

Entities = dict[str, str]
"""The `key-value` pairs of a name, as in `{"sub": "01", "task": "rest"}`."""
ALL = "all"
"""The value with which a user keeps the files of every value of a key."""
NONE = "none"
"""The value of a key that a name lacks."""
FILE = "file"
"""The key of `--select` that takes shell patterns for the path, rather than an entity's values."""
DESCRIPTION = "dataset_description.json"

_OPTIONS = {"task": "--task", "ses": "--session", "run": "--run", "space": "--space"}
# A person's files that differ only in these are repeats, or pieces, of one measurement.
_REPEATS = frozenset(
    {"sub", "run", "dir", "session", "visit", "scan", "day", "rest", "repeat", "split", "chunk"}
)
# These tell who was recorded, where and when. They differ between the people of any cohort, and
# there is nothing to choose. `narrow` settles the task.
_CIRCUMSTANCES = frozenset(
    {"ses", "task", "acq", "tr", "date", "wave", "site", "center", "centre", "scanner", "batch"}
    | {"study", "dataset", "cohort", "group", "dx", "diagnosis", "age", "sex", "gender", "family"}
)
# These are known to name a choice of processing, whatever their values look like.
_PROCESSING = frozenset(
    {"desc", "feature", "setting", "strategy", "denoise", "pipeline", "proc", "variant", "rec"}
    | {"echo", "part", "space", "res", "den", "atlas", "seg", "meas", "stat", "fwhm"}
)

# Keys start in lower case, which tells them from ids and sites (`HC-01`, `ABIDEII-GU`).
_KEY = r"[a-z][a-zA-Z0-9]*"
_WORD = r"[^\W_]+"
# Values go on past `-`, `+` and a decimal point: `eyes-open`, `MNIInfant+2`, `4.5`. The labels
# of a person and a scan do not, so that what follows them is not taken for another run.
_ENTITY = re.compile(
    rf"(?:^|_)(?:(sub|ses|run|dir)-({_WORD})|({_KEY})-({_WORD}(?:(?:[-+]|\.(?=\d)){_WORD})*))"
)
_HYPHEN_BEFORE_KEY = re.compile(r"-(?=(?:ses|task|acq|run|dir|desc)-)")


def entities(path: PurePath) -> Entities:
    """Return every `key-value` in a file's name, and the task and processing in its folders'."""
    inherited = {}
    for folder in path.parts[:-1]:
        for key, value in _pairs(folder).items():
            if key in _PROCESSING or key == "task":
                inherited[key] = value
    return inherited | _pairs(stem_of(path.name))


def _pairs(name: str) -> Entities:
    pairs = {}
    for label_key, label, key, value in _ENTITY.findall(_HYPHEN_BEFORE_KEY.sub("_", name)):
        pairs[_usual_key(label_key or key)] = label or value
    return pairs


def _usual_key(key: str) -> str:
    return "atlas" if key == "seg" else key


def same(value: str, other: str) -> bool:
    """Whether two values differ at most in letter case and leading zeros."""
    return _plain(value) == _plain(other)


def _plain(value: str) -> str:
    return value.casefold().lstrip("0")


def wanted_entities(select: Sequence[str], **named: str | None) -> Entities:
    """Gather the values that the user chose, with options such as --task or with --select."""
    wanted = {key: str(value) for key, value in named.items() if value is not None}
    for item in select:
        key, _, value = item.partition("=")
        if not value or not re.fullmatch(_KEY, key):
            raise InputError(
                f"--select {item}: write a key of the files' names and its value, as in acq=mb4, "
                f"or a pattern for their paths, as in '{FILE}=*_clean.*'."
            )
        wanted[_usual_key(key)] = value
    return {
        key: value if key == FILE else value.removeprefix(f"{key}-")
        for key, value in wanted.items()
    }


def narrow(files: Mapping[str, Entities], wanted: Entities, notes: Notes) -> dict[str, Entities]:
    """Keep the files that have the wanted values, and settle the task.

    `files` is keyed by the path below the input, which is what `file=PATTERN` is matched against.
    """
    kept = dict(files)
    for key, value in wanted.items():
        if value == ALL:
            continue
        kept = _with_path(kept, value) if key == FILE else _with_value(kept, key, value)
    tasks = values_of(kept, "task")
    if len(tasks) > 1 and "task" not in wanted:
        resting = [task for task in tasks if task.casefold().startswith("rest")]
        if len(resting) != 1:
            raise InputError(f"There are several tasks: {listing(tasks, 12)}. Choose with --task.")
        notes.add(f"Of the tasks {listing(tasks)}, only {resting[0]} was read (see --task).")
        kept = {name: pairs for name, pairs in kept.items() if pairs.get("task") == resting[0]}
    return kept


def _with_path(files: Mapping[str, Entities], patterns: str) -> dict[str, Entities]:
    """Keep the files whose path fits one of the comma-separated `patterns`."""
    choices = patterns.casefold().split(",")
    kept = {
        name: pairs
        for name, pairs in files.items()
        if any(fnmatchcase(name.casefold(), pattern) for pattern in choices)
    }
    if not kept:
        raise InputError(
            f"{_option(FILE)}{patterns} matches no file. The pattern must fit a whole path, such "
            f"as {listing(files, 2)}; * stands for anything."
        )
    return kept


def _with_value(files: Mapping[str, Entities], key: str, values: str) -> dict[str, Entities]:
    """Keep the files whose `key` has one of the comma-separated `values`."""
    choices = {_plain(value) for value in values.split(",")}
    kept = {name: pairs for name, pairs in files.items() if _plain(pairs.get(key, NONE)) in choices}
    if not kept:
        present = values_of(files, key)
        hint = f"They have {key} {listing(present, 12)}." if present else f"None names a {key}."
        raise InputError(f"{_option(key)}{values} matches no file. {hint}")
    return kept


def check_repeats(
    files: Mapping[str, Entities], people: Mapping[str, str], wanted: Entities
) -> None:
    """Ask before combining alternatives, within one person or across the cohort.

    `people` gives the person of each file that is to be read. A key in `wanted` has been decided.
    """
    keys = {key for name in people for key in files[name]}
    for key in sorted(keys.difference(_REPEATS, wanted)):
        values_by_person = _values_by_person(files, people, key)
        all_values = {value for values in values_by_person.values() for value in values}
        if len(all_values) == 1:
            continue
        if key not in _PROCESSING and _is_part_of_ids(values_by_person):
            continue
        _check_each_person(key, values_by_person)
        # A name without a task may well be a resting scan's, but hardly another task's.
        any_resting = any(_plain(value).startswith("rest") for value in all_values)
        if key not in _CIRCUMSTANCES or (key == "task" and not any_resting):
            _check_between_people(key, values_by_person)


def _values_by_person(
    files: Mapping[str, Entities], people: Mapping[str, str], key: str
) -> dict[str, set[str]]:
    """Return each person's values of `key`. Values that are the `same` get their first spelling."""
    values_by_person = defaultdict(set)
    first_spellings: dict[str, str] = {}
    for name, person in people.items():
        value = files[name].get(key, NONE)
        spelling = first_spellings.setdefault(_plain(value), value)
        values_by_person[person].add(spelling)
    return values_by_person


def _is_part_of_ids(values_by_person: Mapping[str, set[str]]) -> bool:
    """Whether a key's values only spell their people's ids, as in `pt-07` or `swasub-07`."""
    for person, values in values_by_person.items():
        for value in values:
            if value != NONE and _words(value).isdisjoint(_words(bare_id(person))):
                return False
    return True


def _words(text: str) -> set[str]:
    return set(re.findall(_WORD, unpadded(text.casefold())))


def _check_each_person(key: str, values_by_person: Mapping[str, set[str]]) -> None:
    """Refuse to combine one person's files that differ in `key`."""
    for person, values in values_by_person.items():
        if len(values) > 1:
            raise InputError(
                f"{person} has files with {key} {listing(sorted(values), 12)}. Choose with "
                f"{_option(key)}{min(values)}, or combine them with {_option(key)}{ALL}."
            )


def _check_between_people(key: str, values_by_person: Mapping[str, set[str]]) -> None:
    """Refuse a cohort whose people differ in `key`. Each person has just one value by now."""
    n_people = Counter(value for values in values_by_person.values() for value in values)
    n_values = len(n_people.keys() - {NONE})
    n_people_with_value = n_people.total() - n_people[NONE]
    # A value for nearly every person is a label, such as a serial number, and not a method.
    if key not in _PROCESSING and n_values > max(2, n_people_with_value / 2):
        return
    ranked = sorted(n_people, key=lambda value: (-n_people[value], value))
    counts = (f"{value} ({counted(n_people[value], 'person')})" for value in ranked)
    raise InputError(
        f"People's files differ in {key}: {listing(counts)}. A study could mistake that for a "
        f"difference between the people. Choose with {_option(key)}{ranked[0]}, or, if they were "
        f"processed alike, keep them all with {_option(key)}{ALL}."
    )


def values_of(files: Mapping[str, Entities], key: str) -> list[str]:
    """Return the different values that the files have for `key`, in order."""
    return sorted({pairs[key] for pairs in files.values() if key in pairs})


def _option(key: str) -> str:
    """Return what a user types before a value of `key` to choose it."""
    return f"{_OPTIONS[key]} " if key in _OPTIONS else f"--select {key}="


def description(folder: Path) -> dict[str, Any]:
    """Return a dataset's description, or nothing if it has none that is well formed."""
    try:
        facts = json.loads((folder / DESCRIPTION).read_bytes())
    except (OSError, ValueError) as error:
        raise_if_passing(error)
        return {}
    return facts if isinstance(facts, dict) else {}


def credit(root: Path) -> str | None:
    """Cite a raw dataset from its description. A derivative's describes the pipeline instead."""
    facts = description(root)
    if "GeneratedBy" in facts or "PipelineDescription" in facts:
        return None
    try:
        details = [_authors_in_short(facts.get("Authors")), facts.get("DatasetDOI")]
        source = "; ".join(detail for detail in details if detail)
        return f"“{facts['Name']}” ({source})" if source else None
    except (LookupError, TypeError):
        return None


def _authors_in_short(authors: Sequence[str] | None) -> str:
    if not authors:
        return ""
    return authors[0] if len(authors) == 1 else authors[0] + " et al."
