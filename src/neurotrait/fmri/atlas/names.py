"""Tables that name an atlas's labels, in the layouts that atlases come with."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile, zip_longest
from pathlib import Path

from neurotrait.errors import InputError, listing, shorten
from neurotrait.tables.delimited import (
    BLANKS,
    HEADER_WITHIN,
    NUMBER,
    DelimitedText,
    MalformedTable,
    Row,
    read_text,
)

# The titles of the columns of labels and of names, each in the order of preference.
_LABEL_TITLES = (
    "label",
    "index",
    "id",
    "roi",
    "roi number",
    "roi label",
    "roi_id",
    "region_id",
    "parcel",
    "value",
)
_NAME_TITLES = ("name", "label", "region", "roi name", "label_name", "abbreviation")
_OTHER_TITLE = re.compile(
    r"[rgbaxyz]|red|green|blue|alpha|(mni|centroid|coord).*|.*(volume|voxels|size).*"
)
_TRIPLES = ({"r", "g", "b"}, {"red", "green", "blue"}, {"x", "y", "z"})
_WHOLE = re.compile(r"\d{1,9}(?:\.0+)?")
_BRIGHTEST = 255
_WORKBENCH_CELLS = 5  # a label, then red, green, blue and opacity


@dataclass(frozen=True)
class _Column:
    """One column of a table of names."""

    number: int
    """Its place, counted from 1."""
    title: str
    """Its cell of the header in lower case, or empty."""
    cells: tuple[str, ...]

    def __str__(self) -> str:
        return self.title or str(self.number)

    @cached_property
    def whole_numbers(self) -> tuple[int, ...]:
        """The values of those cells that hold a whole number."""
        return _whole_numbers(self.cells)

    def is_all_whole(self) -> bool:
        return len(self.whole_numbers) == len(self.cells)

    def is_text(self) -> bool:
        return any(self.cells) and not re.fullmatch(NUMBER, self.cells[0])

    def fits(self, labels: set[int]) -> bool:
        """Whether most of the cells hold one of `labels`."""
        # A few gaps or strangers must not rule out the true column in favour of a counter.
        return len(labels.intersection(self.whole_numbers)) > len(self.cells) / 2

    def holds_distinct(self, labels: set[int]) -> bool:
        """Whether the column fits `labels`, and repeats none of them."""
        present = [number for number in self.whole_numbers if number in labels]
        return self.fits(labels) and len(set(present)) == len(present)


def split_column(table: str) -> tuple[Path, str | None]:
    """Split `FILE:COLUMN` into a table and the column that holds its labels."""
    file, _, column = table.rpartition(":")
    if file and not Path(table).is_file() and Path(file).is_file():
        return Path(file), column.strip()
    return Path(table), None


def read_names(path: Path, labels: list[int], column: str | None = None) -> dict[int, str]:
    """Return label to name, in the table's order. A bare list of names follows `labels`.

    `column` is the name or number of the column of labels, where the user has given it.
    """
    if not path.is_file():
        raise InputError(f"--atlas-names {path} does not exist.")
    rows = _read_rows(path, labels)
    if workbench_pairs := _workbench_pairs(rows):
        return _names_by_label(path, workbench_pairs)
    start = _start_of_labelled_rows(rows)
    if start is None:
        if column is not None:
            raise InputError(f"--atlas-names {path}:{column}: not every row has a label.")
        return _names_from_list(path, rows, labels)

    columns = _columns(rows, start)
    if column is None:
        label_column = _find_label_column(path, columns, set(labels))
    else:
        label_column = _chosen_column(path, columns, column)
    for cell in label_column.cells:
        if not _is_whole(cell):
            raise InputError(
                f"{path}: the column {label_column} holds the atlas's labels, but also "
                f"'{shorten(cell)}'. Correct or delete that row."
            )
    text_columns = [candidate for candidate in columns if candidate.is_text()]
    name_column = _preferred(text_columns, _NAME_TITLES) if text_columns else label_column
    return _names_by_label(path, list(zip(label_column.cells, name_column.cells, strict=True)))


def _read_rows(path: Path, labels: list[int]) -> list[Row]:
    """Return the rows that are no comments, with each name in one cell."""
    text = DelimitedText(read_text(path))
    lines = [line for line in text.lines() if not line.lstrip().startswith("#")]
    if text.separator == "\t" and not all(line.startswith("\t") for line in lines):
        # A leading tab stands for the empty name that pandas gives its row numbers.
        lines = [line.rstrip() for line in lines]
    else:
        lines = [line.strip() for line in lines]
    try:
        rows = text.rows(lines)
    except MalformedTable as error:
        raise InputError(f"{path} cannot be read as a table ({error}).") from None
    if text.separator != BLANKS:
        return rows
    if _may_end_in_labels(rows, labels):
        return [[*_join_words(row[:-1]), row[-1]] if len(row) > 2 else row for row in rows]
    return [_join_words(row) for row in rows]


def _may_end_in_labels(rows: list[Row], labels: list[int]) -> bool:
    """Whether the number that ends each row may be its label, and no part of a name (Area 4)."""
    rows = [row for row in rows if _is_whole(row[0])]
    if not all(len(row) > 2 and _is_whole(row[-1]) and not _is_whole(row[-2]) for row in rows):
        return False
    first_numbers = _whole_numbers(row[0] for row in rows)
    last_numbers = _whole_numbers(row[-1] for row in rows)
    n_names = len({tuple(row[1:-1]) for row in rows})
    n_labels = len(set(last_numbers) & set(labels))
    return first_numbers != last_numbers and min(n_names, n_labels) > len(rows) / 2


def _join_words(row: Row) -> Row:
    """Make one name of the words after a label, as in `17 Left Amygdala 255 0 0`."""
    label, *after_label = row
    words = list(takewhile(lambda cell: not _is_whole(cell), after_label))
    if not _is_whole(label) or not words:
        return row
    rest = after_label[len(words) :]
    if len(rest) == 1:  # a lone number ends the name, as in Area 4
        return [label, " ".join(after_label)]
    return [label, " ".join(words), *rest]


def _workbench_pairs(rows: list[Row]) -> list[tuple[str, str]]:
    """Return each label and name if the rows are in Workbench's layout, and otherwise nothing.

    Workbench gives a name, then a line with the label and its colour.
    """
    pairs = []
    for name_row, label_row in zip(rows[::2], rows[1::2], strict=False):
        is_label_row = len(label_row) == _WORKBENCH_CELLS and all(map(_is_whole, label_row))
        if not is_label_row or _is_whole(name_row[0]):
            return []
        pairs.append((label_row[0], " ".join(name_row)))
    return pairs


def _start_of_labelled_rows(rows: list[Row]) -> int | None:
    """Return the index of the first row with a whole number, if each later row has one too."""
    has_number = [any(map(_is_whole, row)) for row in rows]
    if not any(has_number[:HEADER_WITHIN]):
        return None
    start = has_number.index(True)
    return start if all(has_number[start:]) else None


def _names_from_list(path: Path, rows: list[Row], labels: list[int]) -> dict[int, str]:
    """Pair a bare list of names with the atlas's labels, in order."""
    names = [" ".join(row) for row in rows]
    if names and names[0].casefold() in (*_NAME_TITLES, "background", "unknown"):
        del names[0]
    if len(names) != len(labels):
        raise InputError(
            f"{path} lists {len(names)} names without labels, but its atlas has "
            f"{len(labels)} parcels. Give a table with the columns label and name."
        )
    return dict(zip(labels, names, strict=True))


def _columns(rows: list[Row], start: int) -> list[_Column]:
    """Return the columns of the rows from `start` on. The row before them gives their titles."""
    cells_by_column = list(zip_longest(*rows[start:], fillvalue=""))
    titles = [cell.casefold() for cell in rows[start - 1]] if start > 0 else []
    if _may_be_shifted(titles, cells_by_column):
        titles = []
    columns = []
    for index, cells in enumerate(cells_by_column):
        title = titles[index] if index < len(titles) else ""
        columns.append(_Column(index + 1, title, cells))
    return columns


def _may_be_shifted(titles: list[str], cells_by_column: Sequence[Sequence[str]]) -> bool:
    """Whether each title may belong to the next column: R gives its row numbers no title at all."""
    one_title_short = bool(titles) and len(titles) == len(cells_by_column) - 1
    if not one_title_short or not _counts_rows(cells_by_column[0]):
        return False
    return titles[0] not in _LABEL_TITLES or all(map(_is_whole, cells_by_column[1]))


def _chosen_column(path: Path, columns: list[_Column], choice: str) -> _Column:
    """Return the column whose title or number the user gave."""
    for column in columns:
        if column.title and column.title == choice.casefold():
            return column
    if choice.isdecimal() and 1 <= int(choice) <= len(columns):
        return columns[int(choice) - 1]
    raise InputError(
        f"--atlas-names {path}:{choice}: it has no such column. It has {listing(columns, 12)}."
    )


def _find_label_column(path: Path, columns: list[_Column], labels: set[int]) -> _Column:
    """Return the one column that can hold the atlas's labels, and ask if several can."""
    ruled_out = _columns_of_other_numbers(columns, labels)
    possible = [column for column in columns if column not in ruled_out]
    fitting = [column for column in possible if column.fits(labels)]
    complete = [column for column in fitting if labels.issubset(column.whole_numbers)]
    if complete:  # a counter that starts at 0 stops short of the last label
        fitting = [
            column for column in fitting if column in complete or not _counts_rows(column.cells)
        ]

    # The title `label` outweighs counters, but a counter may bear it too.
    titled = _only_column_titled_label(possible)
    if titled is not None and not _counts_rows(titled.cells):
        rivals = [column for column in fitting if column is not titled]
        if all(_counts_rows(rival.cells) for rival in rivals):
            return titled

    if len({column.whole_numbers for column in fitting}) > 1:
        raise InputError(
            f"{path}: the atlas's labels could be in the columns {listing(fitting)}, which differ. "
            f"Say which holds the values in the image, as in --atlas-names {path}:COLUMN."
        )
    candidates = fitting or [column for column in possible if column.is_all_whole()]
    if not candidates:
        raise InputError(f"{path} has no column of whole-number labels. Add one, named label.")
    return _preferred(candidates, _LABEL_TITLES)


def _only_column_titled_label(columns: list[_Column]) -> _Column | None:
    """Return the column of numbers titled `label`, unless another's title has that word too."""
    titled = [column for column in columns if "label" in column.title and column.whole_numbers]
    if len(titled) == 1 and titled[0].title == "label":
        return titled[0]
    return None


def _columns_of_other_numbers(columns: list[_Column], labels: set[int]) -> list[_Column]:
    """Return the columns that hold colours, positions, sizes or row numbers."""
    titles = [column.title for column in columns]
    whole_columns = [column for column in columns if column.is_all_whole()]
    # A title alone proves nothing: `mni_label` and `value_in_volume` can be the labels.
    others = [
        column
        for column in columns
        if _OTHER_TITLE.fullmatch(column.title) and not column.holds_distinct(labels)
    ]
    for triple in _TRIPLES:  # in a short table, colours and positions can be distinct by chance
        if triple.issubset(titles):
            others += [columns[titles.index(title)] for title in triple]
    if not any(titles):
        return others + _colour_columns(whole_columns)
    # R and pandas number the rows, but pandas writes any other unnamed index in the same place.
    first = columns[0]
    if first.title in ("", "unnamed: 0") and len(whole_columns) > 1 and _counts_rows(first.cells):
        others.append(first)
    return others


def _colour_columns(whole_columns: list[_Column]) -> list[_Column]:
    """Given a table's columns of whole numbers, return its colours if it is a colour table.

    Such a table has a label, a name, and then red, green, blue and perhaps opacity.
    """
    if [column.number for column in whole_columns] not in ([1, 3, 4, 5], [1, 3, 4, 5, 6]):
        return []
    colours = whole_columns[1:]
    if all(max(colour.whole_numbers) <= _BRIGHTEST for colour in colours):
        return colours
    return []


def _preferred(candidates: list[_Column], titles: Sequence[str]) -> _Column:
    """Return the candidate with the earliest of `titles`, or else the first."""
    for title in titles:
        for column in candidates:
            if column.title == title:
                return column
    return candidates[0]


def _names_by_label(path: Path, pairs: list[tuple[str, str]]) -> dict[int, str]:
    """Turn pairs of a label's cell and a name into a mapping, without the background (0)."""
    named_labels = [(int(float(cell)), name) for cell, name in pairs]
    counts = Counter(label for label, _ in named_labels)
    repeated = sorted(label for label, count in counts.items() if count > 1)
    if repeated:
        raise InputError(f"{path} has several rows for label {listing(repeated)}. Keep one each.")
    return {label: name or str(label) for label, name in named_labels if label != 0}


def _counts_rows(cells: Sequence[str]) -> bool:
    """Whether a column's cells go up in steps of one, from 0 or from 1."""
    numbers = _whole_numbers(cells)
    return numbers in (tuple(range(len(cells))), tuple(range(1, len(cells) + 1)))


def _whole_numbers(cells: Iterable[str]) -> tuple[int, ...]:
    return tuple(int(float(cell)) for cell in cells if _is_whole(cell))


def _is_whole(cell: str) -> bool:
    return _WHOLE.fullmatch(cell) is not None
