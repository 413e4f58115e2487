"""The channels that a BIDS `channels.tsv` marks as bad."""

from collections.abc import Collection, Sequence
from pathlib import Path

from neurotrait.eeg.reading.channels import electrode
from neurotrait.errors import InputError, shorten
from neurotrait.tables.delimited import (
    MISSING,
    DelimitedText,
    MalformedTable,
    Row,
    find_header,
    read_text,
)

_ENDING = "channels.tsv"


class ChannelTables:
    """Finds each recording's table under one root, and lists no folder twice."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._in_folder: dict[Path, dict[Path, set[str]]] = {}

    def of(self, recording: Path) -> list[Path]:
        """Return the table that applies by BIDS's inheritance principle, or several that tie.

        It is the nearest one whose name has no part that the recording's name lacks. Within a
        folder, it is the one whose name has the most parts.
        """
        recording_parts = set(recording.stem.split("_"))
        for folder in recording.parents:
            if not folder.is_relative_to(self.root):
                break
            tables = self._tables(folder)
            fitting = [table for table, parts in tables.items() if parts <= recording_parts]
            if fitting:
                most_parts = max(len(tables[table]) for table in fitting)
                return [table for table in fitting if len(tables[table]) == most_parts]
        return []

    def _tables(self, folder: Path) -> dict[Path, set[str]]:
        """Return a folder's tables, each with the parts of its name, such as `task-rest`."""
        if folder not in self._in_folder:
            tables = {}
            for file in sorted(folder.iterdir()):
                *parts, ending = file.name.split("_")
                if ending == _ENDING:
                    tables[file] = set(parts)
            self._in_folder[folder] = tables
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

    bad = []
    for name, status in _statuses(table):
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


def _statuses(table: Path) -> list[tuple[str, str]]:
    """Return each channel's name and its status in lower case; nothing if there is no status."""
    rows = _rows(table)
    header_index = find_header(rows, _is_header)
    if header_index is None:
        return []
    columns = [column.casefold() for column in rows[header_index]]
    if "name" not in columns:
        raise InputError(f"has a {table.name} with a status but no column of names: add `name`")
    statuses = []
    for row in rows[header_index + 1 :]:
        cells = dict(zip(columns, row, strict=False))
        statuses.append((cells.get("name", ""), cells.get("status", "").casefold()))
    return statuses


def _rows(table: Path) -> list[Row]:
    """Return a table's rows. One that mentions no status is of no use, and so is never refused."""
    try:
        content = read_text(table)
    except InputError:
        raise InputError(f"has a {table.name} that is not text: save it again as UTF-8") from None
    if "status" not in content.casefold():
        return []
    try:
        text = DelimitedText(content, is_header=_is_header)
        return text.rows(text.lines())
    except MalformedTable as error:
        raise InputError(
            f"has a {table.name} that cannot be read as a table ({error}): check its quotes"
        ) from None


def _is_header(row: Row) -> bool:
    return any(cell.casefold() == "status" for cell in row)
