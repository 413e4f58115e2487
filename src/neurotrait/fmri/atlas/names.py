"""Tables that name an atlas's labels, in the layouts that atlases come with."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile, zip_longest
from pathlib import Path

from neurotrait.errors import InputError, listing, shorten
from neurotrait.tables.delimited import NUMBER, read_text, separator_of, split_rows

_LABEL_COLUMNS = (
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
_NAME_COLUMNS = ("name", "label", "region", "roi name", "label_name", "abbreviation")
_NOT_LABELS = re.compile(
    r"[rgbaxyz]|red|green|blue|alpha|(mni|centroid|coord).*|.*(volume|voxels|size).*"
)
_TRIPLES = ({"r", "g", "b"}, {"red", "green", "blue"}, {"x", "y", "z"})
_WHOLE = re.compile(r"\d{1,9}(?:\.0+)?")

Cells = tuple[str, ...]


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
    rows = _rows(path, labels)
    pairs = list(zip(rows[::2], rows[1::2], strict=False))
    # Workbench gives a name, then a line with the label and its colour.
    if pairs and all(len(b) == 5 and _is_whole(*b) and not _is_whole(a[0]) for a, b in pairs):
        return _mapping(path, [(colour[0], " ".join(name)) for name, colour in pairs])
    start = next((i for i, row in enumerate(rows[:50]) if any(map(_is_whole, row))), None)
    if start is None or not all(any(map(_is_whole, row)) for row in rows[start:]):
        if column is not None:
            raise InputError(f"--atlas-names {path}:{column}: not every row has a label.")
        names = [" ".join(row) for row in rows]
        if names and names[0].casefold() in (*_NAME_COLUMNS, "background", "unknown"):
            del names[0]
        if len(names) != len(labels):
            raise InputError(
                f"{path} lists {len(names)} names without labels, but its atlas has "
                f"{len(labels)} parcels. Give a table with the columns label and name."
            )
        return dict(zip(labels, names, strict=True))

    header = [cell.casefold() for cell in rows[start - 1]] if start else []
    columns = list(zip_longest(*rows[start:], fillvalue=""))
    # R gives its row numbers no name, not even an empty one, so the names may be shifted.
    may_be_shifted = len(header) == len(columns) - 1 > 0 and _counts_rows(columns[0])
    if may_be_shifted and (header[0] not in _LABEL_COLUMNS or _is_whole(*columns[1])):
        header = []
    header = (header + [""] * len(columns))[: len(columns)]
    if column is None:
        place = _label_column(path, header, columns, labels)
    else:
        place = _chosen_column(path, header, column)
    if bad := [cell for cell in columns[place] if not _is_whole(cell)]:
        raise InputError(
            f"{path}: the column {header[place] or place + 1} holds the atlas's labels, but also "
            f"'{shorten(bad[0])}'. Correct or delete that row."
        )
    text = [
        i for i, cells in enumerate(columns) if any(cells) and not re.fullmatch(NUMBER, cells[0])
    ]
    name_cells = columns[_preferred(text, header, _NAME_COLUMNS) if text else place]
    return _mapping(path, list(zip(columns[place], name_cells, strict=True)))


def _chosen_column(path: Path, header: list[str], column: str) -> int:
    if column and column.casefold() in header:
        return header.index(column.casefold())
    if column.isdecimal() and 1 <= int(column) <= len(header):
        return int(column) - 1
    known = (name or number for number, name in enumerate(header, 1))
    raise InputError(
        f"--atlas-names {path}:{column}: it has no such column. It has {listing(known, 12)}."
    )


def _label_column(
    path: Path, header: list[str], columns: Sequence[Cells], labels: list[int]
) -> int:
    """Return the one column that can hold the atlas's labels, and ask if several can."""
    numbers = {i: _numbers(cells) for i, cells in enumerate(columns)}
    atlas = set(labels)
    for i in _other_numbers(header, columns, atlas):
        del numbers[i]
    fitting = [i for i in numbers if _fits(columns[i], atlas)]
    complete = [i for i in fitting if atlas <= set(numbers[i])]
    if complete:  # a counter that starts at 0 stops short of the last label
        fitting = [i for i in fitting if i in complete or not _counts_rows(columns[i])]
    called_label = [i for i in numbers if "label" in header[i] and numbers[i]]
    if len(called_label) == 1 and header[called_label[0]] == "label":
        # That name outweighs counters, but a counter may bear it too.
        named = called_label[0]
        rivals = [i for i in fitting if i != named and not _counts_rows(columns[i])]
        if not rivals and not _counts_rows(columns[named]):
            return named
    if len({tuple(numbers[i]) for i in fitting}) > 1:
        choices = [header[i] or str(i + 1) for i in fitting]
        raise InputError(
            f"{path}: the atlas's labels could be in the columns {listing(choices)}, which differ. "
            f"Say which holds the values in the image, as in --atlas-names {path}:COLUMN."
        )
    candidates = fitting or [i for i in numbers if _is_whole(*columns[i])]
    if not candidates:
        raise InputError(f"{path} has no column of whole-number labels. Add one, named label.")
    return _preferred(candidates, header, _LABEL_COLUMNS)


def _fits(cells: Cells, atlas: set[int]) -> bool:
    # A few gaps or strangers must not rule out the true column in favour of a counter.
    return len(atlas.intersection(_numbers(cells))) > len(cells) / 2


def _holds_distinct_labels(cells: Cells, atlas: set[int]) -> bool:
    labels = [number for number in _numbers(cells) if number in atlas]
    return _fits(cells, atlas) and len(set(labels)) == len(labels)


def _other_numbers(header: list[str], columns: Sequence[Cells], atlas: set[int]) -> set[int]:
    """Return the columns that hold colours, positions, sizes or row numbers."""
    whole = [i for i, cells in enumerate(columns) if _is_whole(*cells)]
    # A name alone proves nothing: `mni_label` and `value_in_volume` can be the labels.
    others = {
        i
        for i, name in enumerate(header)
        if _NOT_LABELS.fullmatch(name) and not _holds_distinct_labels(columns[i], atlas)
    }
    for triple in _TRIPLES:  # in a short table, colours and positions can be distinct by chance
        if triple <= set(header):
            others.update(map(header.index, triple))
    # R and pandas number the rows, but pandas writes any other unnamed index in the same place.
    unnamed = any(header) and header[0] in ("", "unnamed: 0")
    if unnamed and len(whole) > 1 and _counts_rows(columns[0]):
        others.add(0)
    # A colour table has a label, a name, and then red, green, blue and perhaps opacity.
    is_colour_table = whole in ([0, 2, 3, 4], [0, 2, 3, 4, 5]) and not any(header)
    if is_colour_table and all(max(_numbers(columns[i])) <= 255 for i in whole[1:]):
        others.update(whole[1:])
    return others


def _preferred(candidates: list[int], header: list[str], names: Sequence[str]) -> int:
    named = [i for name in names for i in candidates if header[i] == name]
    return (named or candidates)[0]


def _numbers(cells: Cells) -> list[int]:
    return [int(float(cell)) for cell in cells if _is_whole(cell)]


def _counts_rows(cells: Cells) -> bool:
    return any(_numbers(cells) == list(range(first, first + len(cells))) for first in (0, 1))


def _is_whole(*cells: str) -> bool:
    return all(map(_WHOLE.fullmatch, cells))


def _rows(path: Path, labels: list[int]) -> list[list[str]]:
    lines = [line for line in read_text(path).splitlines() if line.strip(" \t,;")]
    lines = [line for line in lines if not line.lstrip().startswith("#")]
    separator = separator_of([line.strip() for line in lines])
    # A leading tab stands for the empty name that pandas gives its row numbers.
    keep_tab = separator == "\t" and not all(line.startswith("\t") for line in lines)
    lines = [line.rstrip() if keep_tab else line.strip() for line in lines]
    try:
        cells = list(split_rows(lines, separator))
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table ({error}).") from None
    if separator != " ":
        return cells
    if _end_in_labels([row for row in cells if _is_whole(row[0])], labels):
        return [[*_join_words(row[:-1]), row[-1]] if len(row) > 2 else row for row in cells]
    return list(map(_join_words, cells))


def _end_in_labels(rows: list[list[str]], labels: list[int]) -> bool:
    """Whether the number that ends each row may be its label, and no part of a name (Area 4)."""
    if not all(len(row) > 2 and _is_whole(row[-1]) and not _is_whole(row[-2]) for row in rows):
        return False
    first, last = (_numbers(tuple(row[end] for row in rows)) for end in (0, -1))
    n_names = len({tuple(row[1:-1]) for row in rows})
    return first != last and min(n_names, len(set(last) & set(labels))) > len(rows) / 2


def _join_words(row: list[str]) -> list[str]:
    """Make one name of the words after a label, as in `17 Left Amygdala 255 0 0`."""
    words = list(takewhile(lambda cell: not _is_whole(cell), row[1:]))
    if not _is_whole(row[0]) or not words:
        return row
    rest = row[1 + len(words) :]
    return [row[0], " ".join(words + rest)] if len(rest) == 1 else [row[0], " ".join(words), *rest]


def _mapping(path: Path, pairs: list[tuple[str, str]]) -> dict[int, str]:
    labels = [int(float(label)) for label, _ in pairs]
    if len(set(labels)) < len(labels):
        twice = sorted(label for label, count in Counter(labels).items() if count > 1)
        raise InputError(f"{path} has several rows for label {listing(twice)}. Keep one each.")
    return {
        label: name or str(label) for label, (_, name) in zip(labels, pairs, strict=True) if label
    }
