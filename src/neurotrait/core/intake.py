"""What every `prepare` does: pair files with people, read them as tasks, and account for losses."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from neurotrait.core.errors import InputError, counted, listing
from neurotrait.core.folder import Draft
from neurotrait.core.ids import apparent_id, match_files
from neurotrait.core.participants import ID, read_participants
from neurotrait.core.stored import MANIFEST
from neurotrait.core.tasks import Result, Task, digest, run_tasks, write_json


class Intake:
    """The files still in play (`files`: name to person), and why each of the others is not."""

    def __init__(
        self, root: Path, suffixes: Sequence[str], participants: Path, id_column: str | None
    ) -> None:
        self.root = root
        self.table = read_participants(participants, id_column)
        self.excluded: list[tuple[str, str]] = []
        paths = _find_files(root, suffixes, participants)
        ids, self.notes = match_files(paths, list(self.table[ID]))
        if not any(ids):
            raise InputError(
                f"No id in {participants} ({listing(self.table[ID], 3)}) is in the name of any "
                f"file in {root} ({listing(paths, 3)}). Each file's name, or its folder's, must "
                "hold its person's id."
            )
        pairs = list(zip(paths, ids, strict=True))
        self.files = {path.as_posix(): id_ for path, id_ in pairs if id_}
        self.excluded += [
            (apparent_id(path), f"{path.as_posix()}: no row in the participants table")
            for path, id_ in pairs
            if not id_
        ]
        without = self.table[ID][~self.table[ID].isin(ids)]
        self.excluded += [(id_, "no file has this id") for id_ in without]
        self.keys: dict[str, str] = {}
        self.records: dict[str, dict[str, Any]] = {}

    def exclude(self, name: str, reason: str) -> None:
        self.excluded.append((self.files.pop(name), f"{name}: {reason}"))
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
            self.notes.append(
                f"The same data are filed under {listing(dict.fromkeys(owners.values()))}. "
                "Nothing tells whose they are, so every copy is left out."
            )
            for name in names:
                others = (id_ for id_ in owners.values() if id_ != owners[name])
                self.exclude(name, f"duplicate: the same data as {listing(others)}")

    def read(
        self,
        reader: Callable[[Path], Result],
        draft: Draft,
        *,
        settings: Any = None,
        bytes_per_second: float,
        jobs: int,
    ) -> None:
        """Apply `reader` to each new or changed file. A file that it refuses is excluded."""
        tasks = []
        for name in list(self.files):
            path = self.root / name
            try:
                status = path.stat()
            except OSError as error:
                self.exclude(name, f"cannot be opened ({error.strerror})")
                continue
            changed = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            self.keys[name] = draft.key(name, changed, settings)
            work = partial(_read_or_refuse, reader, path.absolute())
            tasks.append(Task(self.keys[name], work, status.st_size / bytes_per_second))
        run_tasks(tasks, draft.parts, jobs=jobs, title="Reading files")
        for name in list(self.files):
            self.records[name] = record = draft.parts.record(self.keys[name])
            if "refused" in record:
                self.exclude(name, record["refused"])

    def by_person(self) -> dict[str, list[str]]:
        """Return each person's files, sorted by id so that the table's order changes no result."""
        people: dict[str, list[str]] = {}
        for name, id_ in sorted(self.files.items(), key=lambda item: item[::-1]):
            people.setdefault(id_, []).append(name)
        return people

    def publish(self, draft: Draft, ids: Sequence[str], summary: dict[str, Any]) -> None:
        """Write the tables that every cohort has, with a row for each of `ids`."""
        table = self.table.set_index(ID).loc[list(ids)].reset_index()
        draft.table("participants", table)
        draft.table("excluded", pd.DataFrame(self.excluded, columns=[ID, "reason"]))
        counts = {"n_participants": len(set(ids)), "n_excluded": len(self.excluded)}
        write_json({**counts, **summary, "notes": self.notes}, draft.file("summary.json"))
        data = [(id_, self.records[name]["digest"]) for name, id_ in self.files.items()]
        fingerprint = digest(table.to_csv(), data, summary)
        draft.publish(keep_parts=self.keys.values(), fingerprint=fingerprint)

    def note_repeats(self, treatment: str) -> None:
        if several := [names for names in self.by_person().values() if len(names) > 1]:
            self.notes.append(
                f"Several files were found for {counted(len(several), 'person')} (such as "
                f"{listing(several[0], 3)}); {treatment}."
            )


def _read_or_refuse(reader: Callable[[Path], Result], path: Path) -> Result:
    try:
        result = reader(path)
    except InputError as error:
        return Result({"refused": str(error).removeprefix(f"{path} ").rstrip(".")})
    except OSError as error:
        return Result({"refused": f"cannot be read ({error.strerror})"})
    result.record["digest"] = digest(*result.arrays.values())
    return result


def _find_files(root: Path, suffixes: Sequence[str], table: Path) -> list[Path]:
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Name the folder that holds the recordings.")
    endings = tuple(suffix.lower() for suffix in suffixes)
    found, seen = [], set()
    for folder, folders, names in os.walk(root, followlinks=True):
        here = Path(folder)
        real = here.resolve()
        if real in seen or (MANIFEST in names and here != root):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [
            (here / name).relative_to(root)
            for name in names
            if name.lower().endswith(endings)
            and not name.startswith(".")
            and not (name == table.name and real == table.parent.resolve())
        ]
    if not found:
        raise InputError(f"{root} holds no file that ends in {', '.join(suffixes)}.")
    return sorted(found)
