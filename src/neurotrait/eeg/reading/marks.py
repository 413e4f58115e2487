"""The channels that a BIDS `channels.tsv` marks as bad."""

from collections.abc import Collection, Sequence
from pathlib import Path

from neurotrait.eeg.reading.channels import electrode
from neurotrait.errors import InputError, shorten
from neurotrait.tables.delimited import HEADER_WITHIN, MISSING, read_text, separator_of, split_rows

_ENDING = "channels.tsv"


class ChannelTables:
    """Finds each recording's table under one root, and lists no folder twice."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._in_folder: dict[Path, dict[Path, set[str]]] = {}

    def of(self, recording: Path) -> list[Path]:
        """Return the table that applies by BIDS's inheritance principle, or several that tie.

        It is the nearest one whose name has no part that the recording's name lacks.
        """
        name_parts = set(recording.stem.split("_"))
        for folder in recording.parents:
            if not folder.is_relative_to(self.root):
                break
            tables = self._tables(folder).items()
            fitting = {table: len(parts) for table, parts in tables if parts <= name_parts}
            if fitting:
                return [table for table in fitting if fitting[table] == max(fitting.values())]
        return []

    def _tables(self, folder: Path) -> dict[Path, set[str]]:
        """Return a folder's tables, each with the parts of its name, such as `task-rest`."""
        if folder not in self._in_folder:
            names = {file: file.name.split("_") for file in sorted(folder.iterdir())}
            self._in_folder[folder] = {
                file: set(parts[:-1]) for file, parts in names.items() if parts[-1] == _ENDING
            }
        return self._in_folder[folder]


def marked_bad(tables: Sequence[Path], electrodes: Collection[str]) -> list[str]:
    """Return the channel names whose status is bad, given what `ChannelTables.of` found.

    Only the rows of `electrodes` are read, since the other channels are never used.
    """
    if not tables:
        return []
    table, *others = tables
    if others:
        raise InputError(f"has two tables of channels, {table.name} and {others[0].name}: keep one")
    try:
        lines = [line for line in read_text(table).splitlines() if line.strip()]
    except InputError:
        raise InputError(f"has a {table.name} that is not text: save it again as UTF-8") from None
    if not any("status" in line.casefold() for line in lines[:HEADER_WITHIN]):
        return []
    rows = list(split_rows(lines, separator_of(lines, _is_header)))
    headers = [number for number, row in enumerate(rows[:HEADER_WITHIN]) if _is_header(row)]
    if not headers:
        return []
    columns, rows = [column.casefold() for column in rows[headers[0]]], rows[headers[0] + 1 :]
    if "name" not in columns:
        raise InputError(f"has a {table.name} with a status but no column of names: add `name`")

    bad = []
    for row in rows:
        cells = dict(zip(columns, row, strict=False))
        name, status = cells.get("name", ""), cells.get("status", "").casefold()
        if electrode(name) not in electrodes:
            continue
        if status == "bad":
            bad.append(name)
        elif status != "good" and status not in MISSING:
            raise InputError(
                f"has the status '{shorten(status)}' for {shorten(name)} in {table.name}: "
                "write good, bad or n/a"
            )
    return bad


def _is_header(row: Sequence[str]) -> bool:
    return "status" in map(str.casefold, row)
