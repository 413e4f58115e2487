"""Recognising a corpus, and what it says about each recording's person."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pandas as pd

from neurotrait.cohorts import bids
from neurotrait.cohorts.in_memory import ROOT, folder_of
from neurotrait.cohorts.intake import Intake, find_files
from neurotrait.cohorts.namesakes import check_namesakes
from neurotrait.eeg.reading import formats
from neurotrait.errors import InputError, counted
from neurotrait.notes import Notes
from neurotrait.options import Codes, Recordings, Table
from neurotrait.tables.codes import SEXES, value_keys
from neurotrait.tables.delimited import read_text
from neurotrait.tables.ids import ID
from neurotrait.tables.joining import add_columns
from neurotrait.tables.participants import find_column, join_tables, origin_of

_TEMPLE_CORPORA = ("TUEG", "TUAB")
_TEMPLE_FILE = re.compile(r"(?:.*_)?(?P<patient>[a-z]{8}|\d{8})_s\d{3}_t\d{3}\.edf", re.IGNORECASE)
_BIDS_PATH = re.compile(r"sub-[^/]+/(?:ses-[^/]+/)?eeg/sub-[^/]+_eeg\.\w+")
_NMT_COLUMNS = {"label": "pathology", "gender": "sex", "loc": "split"}
_PATHOLOGY_FOLDERS = ("normal", "abnormal")
_SPLIT_FOLDERS = ("train", "eval")
_MOST_FOLDERS_UP = 7


class Corpus(NamedTuple):
    """The recordings of one input, paired with their people."""

    name: str
    """`TUEG`, `TUAB`, `NMT`, `BIDS`, or `folder` for any other recordings."""
    intake: Intake
    stated: pd.DataFrame
    """What each file's header and folders say, with the files' names as its index."""

    @property
    def namespace(self) -> str | None:
        """The family of corpora in which an id is the same person, if there is one."""
        if self.name in _TEMPLE_CORPORA:
            first_id = self.intake.table[ID].iloc[0]
            return "Temple, numbered" if first_id[-1].isdigit() else "Temple, lettered"
        return self.name if self.name == "NMT" else None


class _UserTables(NamedTuple):
    """The tables of participants that the user gave, which may be none, and how to read them."""

    sources: Sequence[Table]
    id_column: str | None
    codes: Codes

    def joined(self, notes: Notes) -> pd.DataFrame:
        """Return the tables as one, with a row for each person."""
        return join_tables(self.sources, self.id_column, notes, self.codes)

    @property
    def origin(self) -> Path:
        """What messages call the joined table."""
        return origin_of(self.sources[0])


class _FolderLabels(NamedTuple):
    """What the names of the folders above a file of TUAB or NMT say."""

    pathology: str | None = None
    split: str | None = None


class _Disagreement(NamedTuple):
    """A row of disagreements.tsv."""

    participant_id: str
    file: str
    column: str
    table: str
    file_says: str


def find_corpus(
    source: Recordings,
    tables: Sequence[Table],
    id_column: str | None,
    wanted: bids.Entities,
    codes: Codes = (),
) -> Corpus:
    """Recognise the input's layout, choose its `wanted` recordings, and pair them with people."""
    user_tables = _UserTables(tables, id_column, codes)
    notes = Notes()
    if isinstance(source, Mapping):
        return _corpus_in_memory(source, user_tables, wanted, notes)

    root = folder_of(source).absolute()
    names = _recording_files(root)
    in_bids = [name for name in names if _BIDS_PATH.fullmatch(name)]
    if in_bids:
        names = in_bids
    entities = {name: bids.entities(PurePosixPath(name)) for name in names}
    entities = bids.narrow(entities, wanted, notes)
    names = list(entities)

    if len(_temple_patients(names)) > len(names) / 2:
        corpus = _temple_corpus(root, names, user_tables, notes)
    elif labels_file := _nmt_labels_file(root):
        corpus = _nmt_corpus(root, names, labels_file, user_tables, notes)
    else:
        corpus = _other_corpus("BIDS" if in_bids else "folder", root, names, user_tables, notes)

    # A person's sessions are more recordings of them, but other differences need a choice.
    bids.check_repeats(entities, corpus.intake.files, {"ses": bids.ALL} | wanted)
    if corpus.name not in _TEMPLE_CORPORA:  # whose files name their patient, in whichever folder
        check_namesakes(entities, corpus.intake.files, wanted)
    return corpus


def _recording_files(root: Path) -> list[str]:
    """List the recordings below `root`. Of one that is split, only the first file counts."""
    paths = find_files(root, formats.SUFFIXES)
    later_parts = set()
    for path in paths:
        later_parts.update(formats.later_parts(root / path))
    return [path.as_posix() for path in paths if root / path not in later_parts]


def _corpus_in_memory(
    people: Mapping[Any, Any], user_tables: _UserTables, wanted: bids.Entities, notes: Notes
) -> Corpus:
    """Pair a mapping from id to MNE Raws with the user's tables."""
    recordings = formats.hold_recordings(people)
    names = list(bids.narrow({name: {} for name in recordings}, wanted, notes))
    chosen = {name: recordings[name] for name in names}
    table = user_tables.joined(notes)
    intake = Intake.from_table(ROOT, names, table, user_tables.origin, notes, in_memory=chosen)
    return Corpus("folder", intake, pd.DataFrame(index=names))


def _temple_patients(names: Sequence[str]) -> dict[str, str]:
    """Return the patient of each file that is named as Temple's are."""
    patients = {}
    for name in names:
        if match := _TEMPLE_FILE.fullmatch(PurePosixPath(name).name):
            patients[name] = match["patient"]
    return patients


def _temple_corpus(
    root: Path, names: Sequence[str], user_tables: _UserTables, notes: Notes
) -> Corpus:
    """Open TUEG or TUAB, which have no table: the files' names and headers tell about people."""
    patients = _temple_patients(names)
    stated = _stated_by_files(root, list(patients), read_folders=True)
    if user_tables.sources:
        table = user_tables.joined(notes)
        origin = user_tables.origin
    else:
        ids = pd.DataFrame({ID: sorted(set(patients.values()))})
        table = join_tables([ids], None, notes, user_tables.codes)
        origin = root
    # Temple's paths hold other numbers too, so only the patient in the file's name counts.
    owners = list(patients.values())
    intake = Intake.from_table(root, list(patients), table, origin, notes, owners=owners)
    for name in names:
        if name not in patients:
            intake.excluded.append((name, "not named as Temple's files are"))
    return Corpus("TUAB" if stated["pathology"].notna().any() else "TUEG", intake, stated)


def _nmt_labels_file(root: Path) -> Path | None:
    """Return NMT's table of labels, if the folder holds it."""
    for file in root.iterdir():
        if file.name.casefold() == "labels.csv":
            return file if "recordname" in read_text(file)[:2000].casefold() else None
    return None


def _nmt_corpus(
    root: Path, names: Sequence[str], labels_file: Path, user_tables: _UserTables, notes: Notes
) -> Corpus:
    """Open NMT. If the user gave tables, the columns of its own are added to those."""
    stated = _stated_by_files(root, names, read_folders=True)
    if user_tables.sources:
        labels = _read_nmt_labels(labels_file, codes=())
        table, _ = add_columns(user_tables.joined(notes), labels, labels_file, notes)
    else:
        table = _read_nmt_labels(labels_file, user_tables.codes)
    return Corpus("NMT", Intake.from_table(root, names, table, labels_file, notes), stated)


def _read_nmt_labels(path: Path, codes: Codes) -> pd.DataFrame:
    """Read NMT's table, with the column names that TUAB gets."""
    table = join_tables([path], "recordname", Notes(), codes)
    table = table.rename(columns=lambda name: _NMT_COLUMNS.get(name.casefold(), name))
    table[ID] = table[ID].str.replace(r"(?i)\.edf$", "", regex=True)
    return table.replace("not specified", None)


def _other_corpus(
    corpus_name: str, root: Path, names: Sequence[str], user_tables: _UserTables, notes: Notes
) -> Corpus:
    """Open a BIDS or a plain folder, with the user's tables or else its participants.tsv."""
    if not user_tables.sources:
        table_file = root / "participants.tsv"
        if not table_file.is_file():
            raise InputError(
                f"{root} is not TUEG, TUAB or NMT, and has no participants.tsv. "
                "Give --participants."
            )
        user_tables = user_tables._replace(sources=[table_file])
    stated = _stated_by_files(root, names, read_folders=False)
    intake = Intake.from_table(root, names, user_tables.joined(notes), user_tables.origin, notes)
    return Corpus(corpus_name, intake, stated)


def _stated_by_files(root: Path, names: Sequence[str], *, read_folders: bool) -> pd.DataFrame:
    """Return each file's sex and age from its header, and pathology and split from its folders."""
    rows = []
    for name in names:
        labels = _folder_labels(root / name) if read_folders else _FolderLabels()
        rows.append(formats.patient(root / name)._asdict() | labels._asdict())
    return pd.DataFrame(rows, index=list(names), dtype="str")


def _folder_labels(file: Path) -> _FolderLabels:
    """Find the nearest two folders above a file that read `train/normal` or the like, either way.

    The user may have named a folder inside the corpus, so those above the input count too.
    """
    nearest_first = [name.casefold() for name in reversed(file.parent.parts)]
    for inner, outer in pairwise(nearest_first[:_MOST_FOLDERS_UP]):
        if inner in _PATHOLOGY_FOLDERS and outer in _SPLIT_FOLDERS:
            return _FolderLabels(pathology=inner, split=outer)
        if outer in _PATHOLOGY_FOLDERS and inner in _SPLIT_FOLDERS:
            return _FolderLabels(pathology=outer, split=inner)
    return _FolderLabels()


def describe(corpus: Corpus, files: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each file's row of the table, and where a header or folder disagrees with that row.

    For Temple's corpora, what the files state also fills in the columns that the table lacks.
    """
    intake = corpus.intake
    rows = intake.rows([intake.files[name] for name in files], pd.DataFrame())
    stated = corpus.stated.loc[list(files)].reset_index(drop=True)
    conflicts = []
    for fact, in_files in stated.dropna(axis=1, how="all").items():
        try:
            column = find_column(rows, fact, "")
        except InputError:
            if corpus.name in _TEMPLE_CORPORA:  # elsewhere, headers are often placeholders
                rows[fact] = in_files
            continue
        in_table = rows[column]
        for i in rows.index[_disagree(fact, in_table, in_files)]:
            conflicts.append(_Disagreement(rows[ID][i], files[i], column, in_table[i], in_files[i]))

    disagreements = pd.DataFrame(conflicts, columns=_Disagreement._fields)
    for column, count in disagreements.groupby("column").size().items():
        intake.notes.add(
            f"The table and the file's header or folder disagree on {column} for "
            f"{counted(count, 'recording')}. The table is followed; see disagreements.tsv."
        )
    _blank_mixed_sexes(rows, intake.notes)
    return rows, disagreements


def _disagree(fact: str, in_table: pd.Series, in_files: pd.Series) -> pd.Series:
    """Return, for each file, whether it and the table both give a fact and give it differently."""
    table_keys = value_keys(in_table)
    differs = table_keys.notna() & in_files.notna() & (table_keys != value_keys(in_files))
    if fact == "age":
        years_apart = (pd.to_numeric(table_keys, errors="coerce") - pd.to_numeric(in_files)).abs()
        return differs & (years_apart > 1)
    if fact == "sex":  # a code such as 1 or 2 cannot be compared
        return differs & table_keys.isin(SEXES)
    return differs


def _blank_mixed_sexes(rows: pd.DataFrame, notes: Notes) -> None:
    """Remove, in place, the sex of anyone whose recordings give both."""
    if "sex" not in rows:
        return
    is_mixed = rows.groupby(ID)["sex"].transform("nunique") > 1
    if is_mixed.any():
        rows.loc[is_mixed, "sex"] = None
        people = rows[ID][is_mixed].unique()
        note = f"Headers give both sexes for {counted(len(people), 'person')}, whose sex is n/a."
        notes.add(note, about=people)
