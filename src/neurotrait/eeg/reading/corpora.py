"""Recognising a corpus, and what it says about each recording's person."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pandas as pd

from neurotrait.cohorts import bids
from neurotrait.cohorts.in_memory import ROOT, folder_of
from neurotrait.cohorts.intake import Intake, find_files
from neurotrait.cohorts.namesakes import check_namesakes
from neurotrait.eeg.reading import formats
from neurotrait.errors import InputError, counted
from neurotrait.notes import Notes
from neurotrait.options import Codes, Recordings, Table
from neurotrait.tables.codes import value_keys
from neurotrait.tables.delimited import read_text
from neurotrait.tables.ids import ID
from neurotrait.tables.joining import add_columns
from neurotrait.tables.participants import find_column, join_tables, origin_of

_TEMPLE = re.compile(r"(?:.*_)?([a-z]{8}|\d{8})_s\d{3}_t\d{3}\.edf", re.IGNORECASE)
_BIDS = re.compile(r"sub-[^/]+/(?:ses-[^/]+/)?eeg/sub-[^/]+_eeg\.\w+")
_FOLDERS = {"pathology": ("normal", "abnormal"), "split": ("train", "eval")}
_NMT_COLUMNS = {"label": "pathology", "gender": "sex", "loc": "split"}


class Corpus(NamedTuple):
    name: str
    """`TUEG`, `TUAB`, `NMT`, `BIDS`, or `folder` for any other recordings."""
    intake: Intake
    stated: pd.DataFrame
    """What each file's header and folders say."""

    @property
    def namespace(self) -> str | None:
        """Name the family of corpora in which an id is the same person."""
        if self.name in ("TUEG", "TUAB"):
            return (
                "Temple, numbered"
                if self.intake.table[ID].iloc[0][-1].isdigit()
                else "Temple, lettered"
            )
        return self.name if self.name == "NMT" else None


def find_corpus(
    source: Recordings,
    tables: Sequence[Table],
    id_column: str | None,
    wanted: bids.Entities,
    codes: Codes = (),
) -> Corpus:
    notes = Notes()
    if isinstance(source, Mapping):
        held = formats.hold_recordings(source)
        held = {name: held[name] for name in bids.narrow({n: {} for n in held}, wanted, notes)}
        table = join_tables(tables, id_column, notes, codes)
        intake = Intake.from_table(ROOT, list(held), table, origin_of(tables[0]), notes, held=held)
        return Corpus("folder", intake, pd.DataFrame(index=list(held)))

    root = folder_of(source).absolute()
    paths = find_files(root, formats.SUFFIXES)
    continued = {part for path in paths for part in formats.later_parts(root / path)}
    names = [path.as_posix() for path in paths if root / path not in continued]
    in_bids = [name for name in names if _BIDS.fullmatch(name)]
    files = {name: bids.entities(PurePosixPath(name)) for name in in_bids or names}
    files = bids.narrow(files, wanted, notes)
    patients = {n: found[1] for n in files if (found := _TEMPLE.fullmatch(PurePosixPath(n).name))}
    labels = next((file for file in root.iterdir() if file.name.casefold() == "labels.csv"), None)
    own_table = [root / "participants.tsv"] if (root / "participants.tsv").is_file() else []

    if len(patients) > len(files) / 2:
        stated = _stated(root, list(patients), folders=True)
        name = "TUAB" if stated["pathology"].notna().any() else "TUEG"
        own = pd.DataFrame({ID: sorted(set(patients.values()))})
        table = join_tables(tables or [own], id_column if tables else None, notes, codes)
        # Temple's paths hold other numbers too, so only the patient in the file's name counts.
        origin, owners = origin_of(tables[0]) if tables else root, list(patients.values())
        intake = Intake.from_table(root, list(patients), table, origin, notes, owners=owners)
        intake.excluded += [
            (n, "not named as Temple's files are") for n in files if n not in patients
        ]
    elif labels and "recordname" in read_text(labels)[:2000].casefold():
        name, stated = "NMT", _stated(root, list(files), folders=True)
        table = _read_nmt(labels, () if tables else codes)
        if tables:
            table = add_columns(join_tables(tables, id_column, notes, codes), table, labels, notes)[
                0
            ]
        intake = Intake.from_table(root, list(files), table, labels, notes)
    elif tables or own_table:
        name, stated = "BIDS" if in_bids else "folder", _stated(root, list(files), folders=False)
        tables = tables or own_table
        table = join_tables(tables, id_column, notes, codes)
        intake = Intake.from_table(root, list(files), table, origin_of(tables[0]), notes)
    else:
        raise InputError(
            f"{root} is not TUEG, TUAB or NMT, and has no participants.tsv. Give --participants."
        )
    # A person's sessions are more recordings of them, but other differences need a choice.
    bids.check_repeats(files, intake.files, {"ses": bids.ALL} | wanted)
    if name not in ("TUEG", "TUAB"):  # whose files name their patient, in whichever folder
        check_namesakes(files, intake.files, wanted)
    return Corpus(name, intake, stated)


def describe(corpus: Corpus, files: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each file, and where a header or folder disagrees with the table."""
    intake, stated = corpus.intake, corpus.stated.loc[list(files)].reset_index(drop=True)
    rows = intake.rows([intake.files[name] for name in files], pd.DataFrame())
    found = []
    for name, theirs in stated.dropna(axis=1, how="all").items():
        try:
            column = find_column(rows, name, "")
        except InputError:
            if corpus.name in ("TUEG", "TUAB"):  # elsewhere, headers are often placeholders
                rows[name] = theirs
            continue
        ours = value_keys(rows[column])
        differ = ours.notna() & theirs.notna() & (ours != value_keys(theirs))
        if name == "age":
            differ &= (pd.to_numeric(ours, errors="coerce") - pd.to_numeric(theirs)).abs() > 1
        elif name == "sex":
            differ &= ours.isin(["female", "male"])
        found += [
            (rows[ID][i], files[i], column, rows[column][i], theirs[i]) for i in rows.index[differ]
        ]
    disagreements = pd.DataFrame(found, columns=[ID, "file", "column", "table", "file_says"])
    for column, own in disagreements.groupby("column"):
        intake.notes.add(
            f"The table and the file's header or folder disagree on {column} for "
            f"{counted(len(own), 'recording')}. The table is followed; see disagreements.tsv."
        )
    if "sex" in rows and (mixed := rows.groupby(ID)["sex"].transform("nunique") > 1).any():
        rows.loc[mixed, "sex"] = None
        people = rows[ID][mixed].unique()
        note = f"Headers give both sexes for {counted(len(people), 'person')}, whose sex is n/a."
        intake.notes.add(note, about=people)
    return rows, disagreements


def _stated(root: Path, names: Sequence[str], *, folders: bool) -> pd.DataFrame:
    rows = []
    for name in names:
        # The user may have named a folder inside the corpus, so those above it count too.
        parents = [part.casefold() for part in (root / name).parent.parts[:-8:-1]]
        pairs = list(map(set, pairwise(parents))) if folders else []
        pair = next((p for p in pairs if all(p & set(own) for own in _FOLDERS.values())), set())
        labels = {column: min(pair & set(own), default=None) for column, own in _FOLDERS.items()}
        rows.append(formats.patient(root / name) | labels)
    return pd.DataFrame(rows, index=list(names), dtype="str")


def _read_nmt(path: Path, codes: Codes) -> pd.DataFrame:
    table = join_tables([path], "recordname", Notes(), codes)
    table = table.rename(columns=lambda name: _NMT_COLUMNS.get(name.casefold(), name))
    table[ID] = table[ID].str.replace(r"(?i)\.edf$", "", regex=True)
    return table.replace("not specified", None)
