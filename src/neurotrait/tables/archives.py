"""Compressed files, which a few kilobytes can make fill all memory: xlsx and MATLAB."""

import os
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO, Literal

from neurotrait.errors import InputError, raise_if_passing, shorten
from neurotrait.tables.delimited import MAX_CELLS, Row

MAX_XLSX_BYTES = 200_000_000
MAX_XLSX_ROWS = 2**20  # Excel's own
MAX_MATLAB_BYTES = 500_000_000
MAX_MATLAB_RATIO = 100
_MATLAB_HEADER_BYTES = 128
# The header of versions 5 to 7 ends in one of these, which tells the order of bytes.
_MATLAB_ORDERS: dict[bytes, Literal["little", "big"]] = {b"\0\1IM": "little", b"\1\0MI": "big"}
_MATLAB_COMPRESSED = 15
_CHUNK_BYTES = 16_384


def read_sheets(path: Path) -> Iterator[list[Row]]:
    """Yield the rows of each visible sheet of an xlsx file, as text."""
    import openpyxl  # type: ignore[import-untyped]

    try:
        with zipfile.ZipFile(path) as archive:  # which never inflates a part past its stated size
            size = sum(part.file_size for part in archive.infolist())
        if size > MAX_XLSX_BYTES:
            raise InputError(
                f"{path} inflates to {size // 10**6:,} MB; the limit is "
                f"{MAX_XLSX_BYTES // 10**6} MB. Save it as CSV, or with fewer columns."
            )
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    yield _sheet_rows(path, sheet)
    except InputError:
        raise
    except Exception as error:  # zip, XML and openpyxl each raise several kinds
        raise_if_passing(error)
        raise InputError(
            f"{path} is damaged, or is not an xlsx file ({shorten(str(error))}). Save it again."
        ) from None


def check_matlab(path: Path) -> None:
    """Refuse a MATLAB file that inflates like no data do. SciPy would hold all of it."""
    limit = max(MAX_MATLAB_BYTES, MAX_MATLAB_RATIO * path.stat().st_size)
    size = 0
    with path.open("rb") as file:
        for chunk in _inflated_chunks(file):
            size += len(chunk)
            if size > limit:
                raise InputError(
                    f"inflates to over {limit // 10**6:,} MB, the limit for its size. Save "
                    "only the data that are needed"
                )


def _inflated_chunks(file: BinaryIO) -> Iterator[bytes]:
    """Inflate the compressed elements of a MATLAB file, a little at a time.

    Only versions 5 to 7 have any. Each element starts with its kind and its length in bytes.
    """
    header = file.read(_MATLAB_HEADER_BYTES)
    order = _MATLAB_ORDERS.get(header[_MATLAB_HEADER_BYTES - 4 :])
    if order is None:
        return
    while kind := int.from_bytes(file.read(4), order):
        bytes_left = int.from_bytes(file.read(4), order)
        if kind != _MATLAB_COMPRESSED:
            file.seek(bytes_left, os.SEEK_CUR)
            continue
        stream = zlib.decompressobj()
        while chunk := file.read(min(bytes_left, _CHUNK_BYTES)):
            bytes_left -= len(chunk)
            yield stream.decompress(chunk)


def _sheet_rows(path: Path, sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # programs state them wrongly
    rows = []
    n_cells = 0
    for row in sheet.rows:
        rows.append(["" if cell.value is None else _text(cell) for cell in row])
        n_cells += len(row)
        if n_cells > MAX_CELLS or len(rows) > MAX_XLSX_ROWS:
            raise InputError(
                f"{path} is over the limit of {MAX_CELLS:,} cells or {MAX_XLSX_ROWS:,} rows. "
                "Delete the columns and rows that are not needed."
            )
    return rows


def _text(cell: Any) -> str:
    """Return a cell's value as text. A whole number gets no decimal point."""
    if cell.data_type == "e":  # an error, such as #DIV/0!
        return ""
    if isinstance(cell.value, float) and cell.value.is_integer():
        return str(int(cell.value))
    return str(cell.value).strip()
