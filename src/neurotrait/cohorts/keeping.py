"""Writing a cohort again must lose neither a user's edits nor what cannot be computed again."""

import shutil
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from neurotrait.errors import InputError, counted, listing
from neurotrait.notes import Notes
from neurotrait.storage.draft import Draft
from neurotrait.storage.folders import seal
from neurotrait.tables.delimited import read_tsv

_TABLE = "participants.tsv"


def keep_edits(draft: Draft, notes: Notes) -> None:
    """Protect the edits in a cohort's participants table from the one that is staged.

    They stay if the new table is the one that they were made to. Otherwise it takes `--overwrite`
    to replace them, and even then a copy is kept.
    """
    path, before = draft.path / _TABLE, draft.before
    written = before.get("seals", {}).get(_TABLE)
    # After a stop in the middle of publishing, a table that differs from its seal is our old one.
    may_be_edited = before["complete"] or _TABLE in before.get("edited", ())
    if not (may_be_edited and written and path.is_file()):
        return
    staged = seal(draft.staging / _TABLE)
    if seal(path) in (written, staged):
        return
    if draft.overwrite:
        copies = (draft.path / f"participants_edited_{number}.tsv" for number in count(1))
        copy = next(copy for copy in copies if not copy.exists() and not copy.is_symlink())
        shutil.copyfile(path, copy)
        notes.add(f"The cohort's edited table was replaced, and is kept as {copy.name}.")
    elif staged == written:
        draft.manifest["edited"] = [_TABLE]
        notes.add("The edits to the cohort's participants table were kept.")
    else:
        # Not `Occupied`: a plan's --overwrite, given for another step, must not get past this.
        raise InputError(
            f"{path} was edited, and the people or their table have changed since. Make the same "
            "edits in the table that the cohort is prepared from. Then give this command "
            "--overwrite."
        )


def refuse_losses(
    draft: Draft, records: Mapping[str, Mapping[str, Any]], is_gone: Callable[[str], bool]
) -> None:
    """Refuse to delete the results of files that can no longer be read.

    `records` has what was read this time, by file.
    """
    tables = {"files.tsv", "recordings.tsv"}.intersection(draft.before["files"])
    if draft.overwrite or not tables or not (path := draft.path / min(tables)).is_file():
        return
    held = read_tsv(path).get("file", ())
    lost = [name for name in held if name not in records and is_gone(name)]
    if not lost:
        return
    # A file that was only renamed gives the same data again. Older records name no file.
    at_stake, kept = {*lost, None}, {None, *(record["digest"] for record in records.values())}
    if any(
        record.get("file") in at_stake and record.get("digest") not in kept
        for record in draft.parts.records()
    ):
        raise InputError(
            f"{draft.path} holds the results of {counted(len(lost), 'file')} that can no longer "
            f"be read ({listing(lost, 3)}), and was left as it is. Use it so, or restore those "
            "files and what lay beside them. To delete their results, give this command "
            "--overwrite."
        )
