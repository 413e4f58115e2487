"""Reading a cohort or a study from its folder. `--help` imports this, so it stays light."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from neurotrait.errors import InputError
from neurotrait.options import PathLike

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

# A reader of version 2 would ignore an EEG cohort's band, and mix it with unfiltered ones.
FORMAT_VERSION = 3
MANIFEST = "neurotrait.json"
PARTS = "parts"
PLAN = "overview of a plan"
# The rows of these tables follow those of arrays, so an edit to one must not go unseen.
SEALED = ("participants.tsv", "recordings.tsv", "models/parcels.tsv", "parcels.tsv")
_TEXT = (
    "participant_id",
    "cohort",
    "name",
    "truth",
    "predicted",
    "reason",
    "file",
    "part",
    "stage",
    "atlas",
    "outlier",
    "class",
    "domain",
    "domains",
    "regions",
    "origin",
    "level",
    "minus",
    "by",
    "flat_channels",
    "marked_channels",
    "noisy_channels",
    "stored_reference",
    "table",
    "file_says",
    "column",
    "confound",
    "network",
)


def seal(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(b"\r", b"")).hexdigest()


def inside(folder: Path, name: str) -> Path:
    """Return where to write a folder's file. The folder may be someone else's, and hold links."""
    path = folder / name
    if not path.parent.resolve().is_relative_to(folder.resolve()):
        raise InputError(
            f"{path.parent} leads out of {folder}, and nothing is written outside a folder. "
            "If it is a link, remove it."
        )
    return path


def read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        newer = manifest["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path / MANIFEST} is damaged. Write to a new folder.") from None
    if newer:
        raise InputError(
            f"{path} has format version {manifest['format_version']}, but this neurotrait reads "
            f"up to {FORMAT_VERSION}. Upgrade neurotrait."
        )
    return manifest


class Stamp(NamedTuple):
    """What a folder held when it was opened. Its files are read later, and may be replaced."""

    path: Path
    content: tuple[Any, ...]
    modified: tuple[int, int]
    """The manifest's inode and time. While these stay, it need not be read again."""

    def check(self) -> None:
        """Stop if the folder now holds other data, whose rows may be other people."""
        try:
            if _modified(self.path) == self.modified:
                return
            if _content(read_manifest(self.path)) == self.content:
                return
        except FileNotFoundError:
            pass
        raise InputError(
            f"{self.path} was written again or moved after it was opened, so its rows may be other "
            "people now. Once it is finished, run the command again (in Python, open it again)."
        ) from None


def _modified(folder: Path) -> tuple[int, int]:
    state = (folder / MANIFEST).stat()
    return state.st_ino, state.st_mtime_ns


def _content(manifest: dict[str, Any]) -> tuple[Any, ...]:
    return manifest["fingerprint"], manifest.get("seals", {}).get("recordings.tsv")


@dataclass
class _Stored:
    path: Path
    manifest: dict[str, Any] = field(repr=False)
    beside: Path | None = field(default=None, repr=False)
    """While a folder is being amended: where the files that stay are."""
    stamp: Stamp | None = field(default=None, repr=False, compare=False)

    @classmethod
    def open(cls, path: PathLike, kind: str | None = None, *, to_amend: bool = False) -> Self:
        """Open a finished folder; `kind` can demand one, such as `fMRI cohort`."""
        path, noun = Path(path), cls.__name__.lower()
        if not (path / MANIFEST).is_file():
            command = "prepare" if noun == "cohort" else "study"
            raise InputError(f"{path} is not a {noun}. Name a folder that `{command}` wrote.")
        modified, manifest = _modified(path), read_manifest(path)
        if not manifest["kind"].endswith(kind or noun):
            wanted = f"an {kind}" if kind else f"a {noun}"
            raise InputError(f"{path} holds an {manifest['kind']}, but this needs {wanted}.")
        amending = manifest.get("amending")
        if not manifest["complete"] and not (amending and to_amend):
            command = "`fmri interpret`" if amending else "the command that writes it"
            raise InputError(f"{path} is unfinished. Run {command} again.")
        return cls(path, manifest, stamp=Stamp(path.absolute(), _content(manifest), modified))

    def check_unchanged(self) -> None:
        """Stop if the folder was written again, with other data, since it was opened."""
        if self.stamp:
            self.stamp.check()

    def file(self, name: str) -> Path:
        return (
            self.beside / name
            if self.beside and not (self.path / name).exists()
            else self.path / name
        )

    def has(self, name: str) -> bool:
        """Whether this study, and not one that it replaced or a user, wrote the file."""
        staged = not self.manifest["complete"] and (self.path / name).exists()
        return staged or name in self.manifest["files"]

    def table(self, name: str) -> pd.DataFrame:
        """Read `<name>.tsv`."""
        return self.participants if name == "participants" else self._table(name, _TEXT)

    def array(self, name: str) -> np.ndarray:
        """Memory-map `<name>.npy`."""
        import numpy as np

        return self._read(f"{name}.npy", lambda file: np.load(file, mmap_mode="r"))

    @cached_property
    def summary(self) -> dict[str, Any]:
        return self._read("summary.json", lambda file: json.loads(file.read_bytes()))

    @property
    def participants(self) -> pd.DataFrame:
        """The participants table, in which columns of numbers are numbers and ids are text."""
        from neurotrait.tables.numbers import with_numbers

        return with_numbers(self.people)

    @property
    def people(self) -> pd.DataFrame:
        """The participants table with every cell as text, as it was written."""
        return self._table("participants", None)

    @property
    def excluded(self) -> pd.DataFrame:
        return self.table("excluded")

    @property
    def parcels(self) -> pd.DataFrame:
        return self.table("parcels")

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def __fspath__(self) -> str:
        return str(self.path)

    def _table(self, name: str, text: tuple[str, ...] | None) -> pd.DataFrame:
        from neurotrait.tables.delimited import read_tsv

        if self._edited(f"{name}.tsv"):
            raise InputError(
                f"{self.path / name}.tsv was edited, so its rows no longer fit the stored data. "
                "Restore it, or run its command again with --overwrite."
            )
        return self._read(f"{name}.tsv", lambda file: read_tsv(file, text))

    def _edited(self, name: str) -> bool:
        expected = self.manifest.get("seals", {}).get(name)
        return expected is not None and not self.beside and self._read(name, seal) != expected

    def _read(self, name: str, reader: Any) -> Any:
        try:
            return reader(self.file(name))
        except (FileNotFoundError, ValueError, EOFError):
            raise InputError(
                f"{self.path / name} is missing or damaged. Write it again with --overwrite."
            ) from None


class Cohort(_Stored):
    """What `prepare` wrote."""

    @property
    def people(self) -> pd.DataFrame:
        """The table as text, indexed by each row's place in the data. If edited, it joins by id."""
        import pandas as pd

        from neurotrait.tables.ids import ID
        from neurotrait.tables.participants import read_participants

        ids = pd.Index(self.manifest["ids"])
        if not self._edited("participants.tsv") or ids.has_duplicates:
            return super().people
        table = read_participants(self.path / "participants.tsv")
        table.index = ids.get_indexer(table[ID])
        if len(unknown := table[ID][table.index < 0]):
            raise InputError(
                f"{self.path / 'participants.tsv'} was edited, and the cohort has no data for "
                f"{unknown.iloc[0]}. Run prepare again."
            )
        return table.sort_index()

    def _read(self, name: str, reader: Any) -> Any:
        try:
            return super()._read(name, reader)
        finally:
            if name != "summary.json":  # which has no rows
                self.check_unchanged()


class Study(_Stored):
    """What `study` wrote."""

    @property
    def predictions(self) -> pd.DataFrame:
        return self.table("predictions")

    def _edited(self, name: str) -> bool:
        return name != "parcels.tsv" and super()._edited(name)  # a study's joins by label
