"""Writing a cohort again must lose neither a user's edits nor what cannot be computed again."""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from neurotrait.errors import InputError, counted, listing
from neurotrait.notes import Notes
from neurotrait.storage.draft import Draft
from neurotrait.storage.manifest import seal
from neurotrait.tables.delimited import read_tsv

_TABLE = "participants.tsv"
# The table in which a cohort lists its files: fMRI's, and EEG's.
_FILE_TABLES = ("files.tsv", "recordings.tsv")


def keep_edits(draft: Draft, notes: Notes) -> None:
    """Protect the edits in a cohort's participants table from the one that is staged.

    They stay if the new table is the one that they were made to. Otherwise it takes `--overwrite`
    to replace them, and even then a copy is kept.
    """
    path = draft.path / _TABLE
    before = draft.before
    written_seal = before.get("seals", {}).get(_TABLE)
    # After a stop in the middle of publishing, a table that differs from its seal is our old one.
    may_be_edited = before["complete"] or _TABLE in before.get("edited", ())
    if not (may_be_edited and written_seal and path.is_file()):
        return
    staged_seal = seal(draft.staging / _TABLE)
    if seal(path) in (written_seal, staged_seal):
        return
    if draft.overwrite:
        copy = _free_path_for_copy(draft.path)
        shutil.copyfile(path, copy)
        notes.add(
            "The cohort's participants table had been edited, and was replaced. The edited table "
            f"is kept as {copy.name}."
        )
    elif staged_seal == written_seal:
        draft.manifest["edited"] = [_TABLE]
        notes.add("The edits to the cohort's participants table were kept.")
    else:
        # Not `Occupied`: a plan's --overwrite, given for another step, must not get past this.
        raise InputError(
            f"{path} was edited, and the people or their table have changed since. Make the same "
            "edits in the table that the cohort is prepared from. Then give this command "
            "--overwrite."
        )


def _free_path_for_copy(folder: Path) -> Path:
    number = 1
    while os.path.lexists(path := folder / f"participants_edited_{number}.tsv"):
        number += 1
    return path


def refuse_losses(
    draft: Draft, records: Mapping[str, Mapping[str, Any]], is_gone: Callable[[str], bool]
) -> None:
    """Refuse to delete the results of files that can no longer be read.

    `records` has what was read this time, by file.
    """
    if draft.overwrite:
        return
    lost = [name for name in _files_before(draft) if name not in records and is_gone(name)]
    if lost and _would_delete_results(draft, set(lost), records):
        raise InputError(
            f"{draft.path} holds the results of {counted(len(lost), 'file')} that can no longer "
            f"be read ({listing(lost, 3)}), and was left as it is. Use it so, or restore those "
            "files and what lay beside them. To delete their results, give this command "
            "--overwrite."
        )


def _files_before(draft: Draft) -> list[str]:
    """Return the files that the cohort held before this command."""
    for table in _FILE_TABLES:
        path = draft.path / table
        if table in draft.before["files"] and path.is_file():
            return list(read_tsv(path).get("file", ()))
    return []


def _would_delete_results(
    draft: Draft, lost: set[str], records: Mapping[str, Mapping[str, Any]]
) -> bool:
    """Whether a `lost` file's data are stored, and are not among those that were read this time.

    A file that was only renamed gives the same data again.
    """
    read_again = {record["digest"] for record in records.values()}
    for stored in draft.parts.records():
        file = stored.get("file")
        data_digest = stored.get("digest")
        at_stake = file is None or file in lost  # data of an unknown file may be a lost one's
        if at_stake and data_digest is not None and data_digest not in read_again:
            return True
    return False
