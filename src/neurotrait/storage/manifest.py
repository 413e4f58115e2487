"""A folder's manifest, `neurotrait.json`: what wrote the folder, and what it holds."""

import hashlib
import json
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple, Self

from neurotrait.errors import InputError
from neurotrait.storage.upgrade import FORMAT_VERSION, upgraded_manifest

MANIFEST = "neurotrait.json"
PARTS = "parts"
"""The folder of the tasks' results."""
SEALED = ("participants.tsv", "recordings.tsv", "models/parcels.tsv", "parcels.tsv")
"""Tables whose rows follow those of arrays, so that an edit to one must not go unseen."""
# What every manifest has. A command that was refused leaves no options, and a plan or an
# unfinished cohort has no fingerprint.
_FIELDS: dict[str, type | UnionType] = {
    "kind": str,
    "complete": bool,
    "options": dict | None,
    "fingerprint": str | None,
    "versions": dict,
    "files": list,
}


def read_manifest(folder: Path) -> dict[str, Any]:
    """Read a manifest as today's format has it, and refuse a later format."""
    damaged = InputError(f"{folder / MANIFEST} is damaged. Write to a new folder.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        is_newer = manifest["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        raise damaged from None
    if is_newer:
        raise InputError(
            f"{folder} has format version {manifest['format_version']}, but this neurotrait reads "
            f"up to {FORMAT_VERSION}. Upgrade neurotrait."
        )
    for name, types in _FIELDS.items():
        if name not in manifest or not isinstance(manifest[name], types):
            raise damaged
    return upgraded_manifest(manifest)


def has_all_files(folder: Path, manifest: dict[str, Any]) -> bool:
    """Whether every file that a folder's manifest lists is still there."""
    return all((folder / name).exists() for name in manifest["files"])


def seal(path: Path) -> str:
    """Fingerprint a table, whichever line ends it has."""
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


class Stamp(NamedTuple):
    """What a folder held when it was opened. Its files are read later, and may be replaced."""

    path: Path
    content: tuple[str | None, str | None]
    """The folder's fingerprint, and the seal of its recordings.tsv if it has one."""
    modified: tuple[int, int]
    """The manifest's inode and time. While these stay, it need not be read again."""

    @classmethod
    def read(cls, folder: Path) -> tuple[Self, dict[str, Any]]:
        """Return a folder's stamp, and the manifest that it was taken from."""
        modified = _modified(folder)  # first, so that a change while it is read is not missed
        manifest = read_manifest(folder)
        return cls(folder.absolute(), _content(manifest), modified), manifest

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


def _content(manifest: dict[str, Any]) -> tuple[str | None, str | None]:
    return manifest["fingerprint"], manifest.get("seals", {}).get("recordings.tsv")
