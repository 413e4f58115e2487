"""What every `prepare` does: pair files with people, read them as tasks, and account for losses."""

import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self

import pandas as pd

from neurotrait.cohorts.exclusions import count_by_class
from neurotrait.cohorts.in_memory import InMemory, Source
from neurotrait.cohorts.keeping import keep_edits, refuse_losses
from neurotrait.errors import InputError, counted, listing, raise_if_passing
from neurotrait.execution.tasks import Task
from neurotrait.execution.workers import Workers
from neurotrait.notes import Notes
from neurotrait.storage.draft import Draft
from neurotrait.storage.files import digest, write_json
from neurotrait.storage.manifest import MANIFEST
from neurotrait.storage.parts import Result
from neurotrait.tables.ids import ID, apparent_id, match_files, match_ids

_SURVEYED_BYTES_PER_SECOND = 1e9
# A file's checksum covers this many samples of its content, each of this size.
_SAMPLES = 4
_SAMPLE_BYTES = 65_536
_POINTER_STARTS = (b"version https://git-lfs", b"/annex/objects/")


class Reading(NamedTuple):
    """How to read one recording, and every file that the result depends on, its own first."""

    work: Callable[[], Result]
    files: Sequence[Source]


@dataclass
class Intake:
    """The files that are still to enter a cohort, and why each of the others is not.

    A file's name is its path below `root`.
    """

    root: Path
    table: pd.DataFrame
    """The participants table."""
    files: dict[str, str]
    """The id of each file's person, by the file's name."""
    notes: Notes = field(default_factory=Notes)
    excluded: list[tuple[str, str]] = field(default_factory=list)
    """An id and a reason, for each file or person that was left out."""
    excluded_files: dict[str, str] = field(default_factory=dict)
    """The id of each file's person, for the files that were paired with one and then left out."""
    keys: dict[str, str] = field(default_factory=dict)
    """After `read`, the key under which each file's result is stored."""
    records: dict[str, dict[str, Any]] = field(default_factory=dict)
    """After `read`, the record of each file's result."""
    in_memory: Mapping[str, InMemory] = field(default_factory=dict)
    """The data by name, if they were given in memory and not as files."""
    surveys: list[str] = field(default_factory=list)
    """The keys of what `survey` found, which a later command can use."""
    credit: str | None = None
    """The data's source, as a methods paragraph should cite it."""
    unread: set[str] = field(default_factory=set)
    """The files that could not be read, through no fault of their content."""
    modified: dict[str, int] = field(default_factory=dict)
    """When each file, or one that it is read with, was last changed, in nanoseconds."""

    @classmethod
    def from_table(
        cls,
        root: Path,
        names: Sequence[str],
        table: pd.DataFrame,
        origin: Path,
        notes: Notes,
        *,
        owners: Sequence[str] = (),
        in_memory: Mapping[str, InMemory] | None = None,
    ) -> Self:
        """Pair files with rows by the ids in their paths, unless their `owners` are known.

        `origin` is what messages call the table.
        """
        if in_memory:
            owners = [in_memory[name].owner for name in names]
        if owners:
            ids, id_notes = match_ids(owners, list(table[ID]))
            place = f"among those in {root} ({listing(dict.fromkeys(owners), 3)})"
            fix = "Use the same ids everywhere."
        else:
            paths = [PurePosixPath(name) for name in names]
            ids, id_notes = match_files(paths, list(table[ID]))
            owners = list(map(apparent_id, paths))
            place = f"in the name of any file in {root} ({listing(paths, 3)})"
            fix = "Each file's name, or its folder's, must hold its person's id."
        if not any(ids):
            raise InputError(f"No id in {origin} ({listing(table[ID], 3)}) is {place}. {fix}")

        files = {}
        excluded = []
        for name, owner, id_ in zip(names, owners, ids, strict=True):
            if id_:
                files[name] = id_
            else:
                excluded.append((owner, f"{name}: no row in the participants table"))
        ids_without_file = table[ID][~table[ID].isin(ids)]
        excluded += [(id_, "no file has this id") for id_ in ids_without_file]
        return cls(
            root, table, files, Notes([*notes, *id_notes]), excluded, in_memory=in_memory or {}
        )

    def source(self, name: str) -> Source:
        """Return a file's absolute path, or the data in memory that have this name."""
        return self.in_memory.get(name) or self.root.absolute() / name

    def exclude(self, name: str, reason: str) -> None:
        """Leave a file out, and stop the command if it was the last."""
        self.excluded_files[name] = self.files.pop(name)
        self.excluded.append((self.excluded_files[name], f"{name}: {reason}"))
        if not self.files:
            raise InputError(f"No file in {self.root} can be used. For example, {name}: {reason}.")

    def exclude_copies(self, sets: Sequence[Sequence[str]]) -> None:
        """Of files with the same data, keep one if they are one person's, and else none."""
        for names in sets:
            owners = {name: self.files[name] for name in names}
            if len(set(owners.values())) == 1:
                for name in names[1:]:
                    self.exclude(name, f"a duplicate of {names[0]}")
                continue
            note = (
                "Files with identical data belong to different ids. There is no way to tell whose "
                "data they are, so every copy was left out."
            )
            self.notes.add(note, about=dict.fromkeys(owners.values()))
            for name in names:
                others = (id_ for id_ in owners.values() if id_ != owners[name])
                self.exclude(name, f"duplicate: the same data as {listing(others)}")

    def read(
        self,
        reading_of: Callable[[str], Reading],
        draft: Draft,
        *,
        settings: Any,
        bytes_per_second: float,
        workers: Workers,
    ) -> None:
        """Read each new or changed file. One that raises `InputError` is excluded.

        `settings` is all else that the results depend on: if it changes, every file is read again.
        """
        tasks = self._tasks(reading_of, draft, settings, bytes_per_second)
        self.keys = {name: task.key for name, task in tasks.items()}
        self.records = _run(tasks, draft, workers, "Reading files")
        for name, record in self.records.items():
            if record.get("passing"):
                self.unread.add(name)
            if "refused" in record:
                self.exclude(name, record["refused"])
        if self.unread:
            note = (
                f"{counted(len(self.unread), 'file')} could not be read this time. Run the same "
                "command again to retry. Files that were already read are not read again."
            )
            self.notes.add(note, about=sorted(self.unread))

    def survey(
        self, reading_of: Callable[[str], Reading], draft: Draft, workers: Workers
    ) -> dict[str, dict[str, Any]]:
        """Look at each new or changed file's header, to decide how to `read` them all."""
        tasks = self._tasks(reading_of, draft, "survey", _SURVEYED_BYTES_PER_SECOND)
        self.surveys = [task.key for task in tasks.values()]
        return _run(tasks, draft, workers, "Reading headers")

    def _tasks(
        self,
        reading_of: Callable[[str], Reading],
        draft: Draft,
        settings: Any,
        bytes_per_second: float,
    ) -> dict[str, Task]:
        """Return a task for each file, and exclude those that cannot even be opened."""
        tasks = {}
        for name in list(self.files):
            reading = reading_of(name)
            try:
                states = list(map(_state, reading.files))
            except OSError as error:
                self.unread.add(name)
                culprit = Path(error.filename or name).name
                self.exclude(name, f"{culprit} cannot be opened: {error.strerror}")
            except InputError as error:
                self.exclude(name, _reason(error, reading))
            else:
                if not self.in_memory:
                    self.modified[name] = max(modified_ns for _, modified_ns, _ in states)
                n_bytes = states[0][0]  # of the recording itself, without the files beside it
                tasks[name] = Task(
                    key=draft.key(name, states, settings),
                    work=partial(_read_or_refuse, name, reading),
                    seconds=n_bytes / bytes_per_second,
                )
        return tasks

    def by_person(self) -> dict[str, list[str]]:
        """Return each person's files, sorted by id so that the table's order changes no result."""
        people: dict[str, list[str]] = {}
        for id_, name in sorted((id_, name) for name, id_ in self.files.items()):
            people.setdefault(id_, []).append(name)
        return people

    def rows(self, ids: Sequence[str], measured: pd.DataFrame) -> pd.DataFrame:
        """Return the table's row for each of `ids`, beside what was measured in the files."""
        table = self.table.set_index(ID).loc[list(ids)].reset_index()
        taken = {name.casefold() for name in table}
        new_names = {name: f"{name}_measured" for name in measured if name in taken}
        return table.join(measured.rename(columns=new_names))

    def publish(
        self,
        draft: Draft,
        table: pd.DataFrame,
        summary: dict[str, Any],
        add_report: Callable[[Draft], None],
        everyone: pd.DataFrame | None = None,
    ) -> None:
        """Write the files that every cohort has.

        `everyone` is the participants table with further columns by which to count exclusions.
        """
        was_read = {name: record for name, record in self.records.items() if "digest" in record}
        refuse_losses(draft, was_read, partial(self._is_gone, draft))
        draft.table("participants", table)
        keep_edits(draft, self.notes)
        draft.table("excluded", pd.DataFrame(self.excluded, columns=[ID, "reason"]))
        self._write_excluded_people(draft, self.table if everyone is None else everyone)
        counts = {"n_participants": table[ID].nunique(), "n_excluded": len(self.excluded)}
        remarks = {"data_credit": self.credit, "notes": list(self.notes)}
        write_json(counts | summary | remarks, draft.file("summary.json"))
        add_report(draft)
        data_digests = [(id_, self.records[name]["digest"]) for name, id_ in self.files.items()]
        # Without the table's columns, of which a study records those that it uses.
        fingerprint = digest(list(table[ID]), data_digests, summary)
        draft.spare_parts = [*self.keys.values(), *self.surveys]
        draft.publish(fingerprint=fingerprint, ids=list(table[ID]))

    def note_repeats(self, treatment: str) -> None:
        """Tell the user who has several files. `treatment` is a sentence on their use."""
        several = [names for names in self.by_person().values() if len(names) > 1]
        if several:
            note = f"Several files were found for {counted(len(several), 'person')}. {treatment}"
            self.notes.add(note, about=(name for names in several for name in names))

    def _write_excluded_people(self, draft: Draft, everyone: pd.DataFrame) -> None:
        """Keep the rows of the people who are not in the cohort, and count them by class."""
        kept = set(self.files.values())
        left_out = everyone[~everyone[ID].isin(kept)]
        if len(left_out):
            with_file = kept.union(self.excluded_files.values())
            draft.table("excluded_people", left_out)
            draft.table("exclusions_by_class", count_by_class(everyone, kept, with_file))

    def _is_gone(self, draft: Draft, name: str) -> bool:
        """Whether a file that the cohort held was taken away, rather than changed or deselected."""
        if self.in_memory:
            return name not in self.in_memory
        path = self.root / name
        if name in self.unread or not path.is_file() or _is_placeholder(path):
            return True
        if "refused" not in self.records.get(name, {}):
            return False
        # If it was read before and nothing has changed since, then something has been taken away.
        return self.modified[name] < (draft.path / MANIFEST).stat().st_mtime_ns


def _is_placeholder(path: Path) -> bool:
    """Whether a file is empty, or is the pointer that Git LFS or git-annex leaves of it."""
    with path.open("rb") as file:
        start = file.read(32)
    return not start or start.startswith(_POINTER_STARTS)


def _run(
    tasks: Mapping[str, Task], draft: Draft, workers: Workers, title: str
) -> dict[str, dict[str, Any]]:
    """Return each file's record. A file that met a passing failure gets a second try, alone."""
    workers.run([list(tasks.values())], draft.parts, title=title)
    records = {name: draft.parts.record(task.key) for name, task in tasks.items()}
    failed = {name: tasks[name] for name, record in records.items() if record.get("passing")}
    replace(workers, jobs=1).run([list(failed.values())], draft.parts, title=title)
    return records | {name: draft.parts.record(task.key) for name, task in failed.items()}


def _state(source: Source) -> tuple[Any, ...]:
    """Return what changes when the data do, starting with their size in bytes.

    For a file, the time of its last change and a checksum follow; for data in memory, a digest.
    Copying can keep a file's time, so some of the content counts too. Its permissions do not.
    """
    if isinstance(source, InMemory):
        return source.state(source)
    status = source.stat()
    return status.st_size, status.st_mtime_ns, _sampled_checksum(source, status.st_size)


def _sampled_checksum(path: Path, size: int) -> int:
    """Return the checksum of a few evenly spaced samples of a file."""
    if size == 0:
        return 0
    checksum = 0
    step = max(_SAMPLE_BYTES, (size - _SAMPLE_BYTES) // (_SAMPLES - 1))
    with path.open("rb") as file:
        for start in range(0, size, step):
            file.seek(start)
            checksum = zlib.crc32(file.read(_SAMPLE_BYTES), checksum)
    return checksum


def _reason(error: InputError, reading: Reading) -> str:
    """Word an error to follow the file's name, which the table of exclusions already gives."""
    return str(error).removeprefix(f"{reading.files[0]} ").rstrip(".")


def _read_or_refuse(name: str, reading: Reading) -> Result:
    """Read a file, or return a record that says why it was `refused`.

    Only a fault in its content is remembered. Any other is marked `passing`, to be tried again.
    """
    try:
        try:
            result = reading.work()
        except InputError as error:
            raise_if_passing(error)  # for the handlers below
            return Result({"refused": _reason(error, reading)})
    except MemoryError:
        return Result({"refused": "cannot be read (out of memory)", "passing": True})
    except OSError as error:
        return Result({"refused": f"cannot be read ({error.strerror or error})", "passing": True})
    result.record |= {"file": name, "digest": digest(*result.arrays.values())}
    return result


def find_files(root: Path, suffixes: Sequence[str], skip: Sequence[Path] = ()) -> list[Path]:
    """List the files below `root`, relative to it, outside hidden folders and our output."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Name the folder that holds the recordings.")
    skipped = {(file.parent.resolve(), file.name) for file in skip}
    files = []
    visited = set()  # links can lead to a folder twice
    for folder_name, subfolders, names in os.walk(root, followlinks=True):
        folder = Path(folder_name)
        real_folder = folder.resolve()
        is_our_output = MANIFEST in names and folder != root
        if real_folder in visited or is_our_output:
            subfolders.clear()
            continue
        visited.add(real_folder)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in names:
            is_wanted = name.lower().endswith(tuple(suffixes)) and not name.startswith(".")
            if is_wanted and (real_folder, name) not in skipped:
                files.append((folder / name).relative_to(root))
    if not files:
        raise InputError(f"{root} holds no file that ends in {', '.join(suffixes)}.")
    return sorted(files)
