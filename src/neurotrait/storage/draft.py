"""Writing a cohort or a study: resumably, and never over anything that is not ours."""

import json
import platform
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
import pandas as pd
from threadpoolctl import threadpool_limits

from neurotrait.errors import InputError, Occupied, listing
from neurotrait.storage.files import UNFINISHED, atomic, digest, write_json
from neurotrait.storage.folders import Folder, Study
from neurotrait.storage.kinds import Kind
from neurotrait.storage.manifest import (
    MANIFEST,
    PARTS,
    SEALED,
    Stamp,
    has_all_files,
    inside,
    read_manifest,
    seal,
)
from neurotrait.storage.parts import SHARED, Parts
from neurotrait.storage.upgrade import FORMAT_VERSION
from neurotrait.tables.delimited import write_tsv

_LOCK = ".neurotrait.lock"
_STAGING = ".neurotrait.staging"
_LIBRARIES = ("neurotrait", "numpy", "scipy", "pandas", "torch", "edfio", "nibabel")


class Draft:
    """A folder being written. What it held before stays whole until `publish`."""

    def __init__(
        self,
        path: Path,
        manifest: dict[str, Any],
        before: dict[str, Any],
        inputs: tuple[Stamp, ...],
        overwrite: bool,
    ) -> None:
        self.path = path
        self.manifest = manifest
        self.before = before
        """The manifest of what the folder holds now."""
        self.overwrite = overwrite
        self.parts = Parts(path.absolute() / PARTS, inputs)
        self.staging = path / _STAGING
        self.spare_parts: list[str] = []
        """Results to keep after publishing, so that a later run can use them."""
        self.adds_to: Study | None = None
        """The finished study whose other files stay, if the draft only adds to one."""

    def key(self, *things: Any) -> str:
        """Name a task of this command. Other library versions may give other numbers."""
        return digest(self.manifest["versions"], self.manifest["fingerprint"], *things)

    def file(self, name: str) -> Path:
        """Return where to write the file that `publish` will move to `name`."""
        path = inside(self.staging, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def table(self, name: str, table: pd.DataFrame) -> None:
        """Stage `<name>.tsv`."""
        write_tsv(table, self.file(f"{name}.tsv"))

    def claim(self, names: Sequence[str]) -> set[str]:
        """Record that these files are about to be ours, and return all that are."""
        claimed = set(self.before["files"])
        foreign = [name for name in names if name not in claimed and (self.path / name).exists()]
        if foreign:
            raise InputError(
                f"{self.path} holds {listing(foreign)}, which neurotrait did not write and will "
                "not replace. Move that away, or choose another --out."
            )
        claimed.update(names)
        self._save_manifest(files=sorted(claimed))
        return claimed

    def publish(self, *, keep_files: Iterable[str] = (), **facts: Any) -> None:
        """Move the staged files in, and remove our earlier ones other than `keep_files`.

        The `facts` go into the manifest. A file that it lists under `edited` stays as the user
        left it.
        """
        self.parts.check_inputs()
        staged = self._staged_names()
        destinations = {name: inside(self.path, name) for name in staged}
        seals = {name: seal(self.staging / name) for name in SEALED if name in staged}
        self.manifest |= {**facts, "seals": self.manifest.get("seals", {}) | seals}

        claimed = self.claim(staged)
        for name, destination in destinations.items():
            if name not in self.manifest.get("edited", ()):
                destination.parent.mkdir(parents=True, exist_ok=True)
                (self.staging / name).replace(destination)
        published = {*staged, *keep_files}
        for name in claimed - published:
            # A manifest may come from someone else, so it cannot point outside its folder.
            with suppress(InputError):
                inside(self.path, name).unlink(missing_ok=True)

        self.manifest.pop("amending", None)
        self._save_manifest(complete=True, files=sorted(published))
        self.parts.keep_only(self.spare_parts)

    def _staged_names(self) -> list[str]:
        files = [path for path in self.staging.rglob("*") if path.is_file()]
        return sorted(file.relative_to(self.staging).as_posix() for file in files)

    def _save_manifest(self, **state: Any) -> None:
        """Write this command's manifest to the folder, with the fields in `state` replaced."""
        self.before = self.manifest | state
        write_json(self.before, self.path / MANIFEST)

    @property
    def finished(self) -> bool:
        """Whether this very command already ran to its end here."""
        before = self.before
        return (
            before["complete"]
            and not _differences(before, self.manifest)
            and has_all_files(self.path, before)
        )


ReportWriter = Callable[[Draft], None]
"""Adds report.html to a draft. Commands hand one to the pipelines, which know nothing of pages."""


@contextmanager
def write_folder(
    path: Path,
    kind: Kind,
    options: dict[str, Any],
    *,
    fingerprint: str | None,
    overwrite: bool,
    checked: str | None = None,
    reads: Sequence[Folder] = (),
) -> Iterator[Draft]:
    """Lock `path` for one command.

    With no `fingerprint`, changed inputs do not make it a different command: a cohort follows
    its files, and gives their fingerprint when it is published. `checked` is a fingerprint of
    inputs that no task depends on: a change in them outdates only a finished folder. The command
    stops if one of the folders that it `reads` is written again meanwhile.
    """
    if path.exists() and not path.is_dir():
        raise InputError(f"--out {path} is a file. Name a folder.")
    manifest = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "complete": False,
        "options": json.loads(json.dumps(options, default=str)),
        "fingerprint": fingerprint,
        "versions": _versions(),
        "files": [],
    }
    if checked:
        manifest["checked"] = checked
    _previous(path, manifest, overwrite)  # refuse before leaving any trace
    with _lock(path), threadpool_limits(1):
        before = _previous(path, manifest, overwrite)
        inputs = tuple(folder.stamp for folder in reads if folder.stamp)
        draft = Draft(path, manifest, before or manifest, inputs, overwrite)
        if before is None:
            write_json(manifest, path / MANIFEST)
        _remove_leftovers(draft)
        draft.staging.mkdir()
        draft.parts.path.mkdir(exist_ok=True)
        try:
            with _blaming_changed_inputs(draft.parts):
                yield draft
        except InputError:
            # The corrected command will differ from this one, and must not need --overwrite.
            if not read_manifest(path)["files"]:
                write_json({**manifest, "options": None}, path / MANIFEST)
            raise
        else:
            with suppress(OSError):  # it stays if it holds spare parts
                draft.parts.path.rmdir()
        finally:
            shutil.rmtree(draft.staging, ignore_errors=True)


def _lock(path: Path) -> filelock.AcquireReturnProxy:
    """Make the folder if need be, and keep other commands from writing to it."""
    for name in (PARTS, _STAGING, _LOCK):
        if (path / name).is_symlink():
            raise InputError(
                f"{path / name} is a link, and nothing is written outside a folder. Remove it."
            )
    path.mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(path / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another run is writing to {path}. Wait, or use another --out.") from None


def _remove_leftovers(draft: Draft) -> None:
    """Remove what a stopped command had half written. Its finished tasks stay."""
    for folder in [draft.staging, *draft.parts.path.glob(f"{SHARED}*")]:
        shutil.rmtree(folder, ignore_errors=True)
    for file in draft.path.glob(UNFINISHED):
        file.unlink()


def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


@contextmanager
def _blaming_changed_inputs(parts: Parts) -> Iterator[None]:
    """If the work fails and an input was replaced meanwhile, report that as the cause."""
    try:
        yield
    except Exception:
        parts.check_inputs()
        raise


@contextmanager
def amend_folder(study: Study, reads: Sequence[Study] = ()) -> Iterator[Draft]:
    """Lock a finished study, to add to it."""
    manifest = study.manifest
    with write_folder(
        study.path,
        study.kind,
        manifest["options"],
        fingerprint=manifest["fingerprint"],
        overwrite=False,
        reads=reads,
    ) as draft:
        draft.manifest = manifest | {"complete": False, "amending": True}
        draft.adds_to = study
        yield draft


def write_table(table: pd.DataFrame, path: Path, overwrite: bool) -> None:
    """Write a table that is no part of a folder. Finding the same table there is no clash."""
    if path.is_dir():
        raise InputError(f"--out {path} is a folder. Name a file, such as {path / 'table.tsv'}.")
    if path.suffix.lower() in (".xlsx", ".xls"):
        raise InputError(f"--out {path}: tables are written as text. End the name in .tsv or .csv.")
    _refuse_if_part_of_a_folder(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    separator = "," if path.suffix.lower() == ".csv" else "\t"
    with atomic(path) as unfinished:
        write_tsv(table, unfinished, separator)
        if path.exists() and not overwrite and path.read_bytes() != unfinished.read_bytes():
            raise Occupied(f"{path} exists and differs. Choose another --out, or give --overwrite.")


def _refuse_if_part_of_a_folder(path: Path) -> None:
    """Refuse to replace a cohort's or a study's file. A plan's tables are its steps' to write."""
    for folder in path.resolve().parents:
        if not (folder / MANIFEST).exists():
            continue
        manifest = read_manifest(folder)
        name = path.resolve().relative_to(folder).as_posix()
        if manifest["kind"] != Kind.PLAN and name in manifest["files"]:
            raise InputError(f"--out {path} is part of an {manifest['kind']}. Name a new file.")


def _previous(path: Path, manifest: dict[str, Any], overwrite: bool) -> dict[str, Any] | None:
    """Return the manifest of what the folder holds, if this command may write over it."""
    if not (path / MANIFEST).exists():
        visible = [file.name for file in path.glob("*") if not file.name.startswith(".")]
        if visible and not overwrite:
            raise InputError(
                f"{path} is not empty ({listing(visible, 3)}). Choose another --out, or give "
                "--overwrite to write beside those files."
            )
        return None
    before = read_manifest(path)
    if before["options"] is None:
        return None
    if before["kind"] != manifest["kind"]:
        raise InputError(f"{path} holds an {before['kind']}. Choose another --out.")
    changes = _differences(before, manifest)
    if changes and not overwrite:
        raise Occupied(
            f"{path} was written by a different command ({listing(changes, 3)}). "
            "Choose another --out, or give --overwrite."
        )
    return before


def _differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """Say how the command that wrote a folder differs from this one, given their manifests."""
    changes = []
    for name in now["options"] | before["options"]:
        value_before = before["options"].get(name)
        if value_before != now["options"].get(name):
            changes.append(f"{name.replace('_', '-')} was {value_before}")
    if changes:
        return changes
    if now["fingerprint"] not in (None, before["fingerprint"]):
        return ["its input data were different"]
    if before["complete"] and "checked" in now and now["checked"] != before.get("checked"):
        return ["a column that it describes or checks was different"]
    return []
