"""Reading a cohort or a study from its folder. `--help` imports this, so it stays light."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from neurotrait.errors import InputError
from neurotrait.options import PathLike
from neurotrait.storage.kinds import COHORTS, STUDIES, Kind
from neurotrait.storage.manifest import MANIFEST, Stamp, seal
from neurotrait.storage.summary_fields import check_summary
from neurotrait.storage.upgrade import upgraded
from neurotrait.wording import python_wording

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

_Content = TypeVar("_Content")

# These columns of our own tables stay text, even where every cell looks like a number.
_TEXT_COLUMNS = (
    "participant_id",
    "cohort",
    "name",
    "truth",
    "predicted",
    "reason",
    "file",
    "part",
    "stage",
    "atlas",
    "outlier",
    "class",
    "domain",
    "domains",
    "regions",
    "origin",
    "level",
    "minus",
    "by",
    "flat_channels",
    "marked_channels",
    "noisy_channels",
    "stored_reference",
    "table",
    "file_says",
    "column",
    "confound",
    "confounded_by",
    "network",
)


@dataclass
class Folder:
    """What cohorts and studies have in common."""

    path: Path
    manifest: dict[str, Any] = field(repr=False)
    beside: Path | None = field(default=None, repr=False)
    """While a folder is being added to: where the files that stay are."""
    stamp: Stamp | None = field(default=None, repr=False, compare=False)

    _NOUN: ClassVar[str]
    _WRITTEN_BY: ClassVar[str]
    _KINDS: ClassVar[tuple[Kind, ...]]

    @classmethod
    def open(cls, path: PathLike, kind: str | None = None, *, to_amend: bool = False) -> Self:
        """Open a finished folder, of this or any earlier version of neurotrait.

        Parameters
        ----------
        path
            The folder.
        kind
            The only kind of folder to accept, such as `fMRI cohort`.
        to_amend
            Also accept a study to which `fmri interpret` has not finished adding.

        Returns
        -------
        Cohort or Study
            The folder. Its tables are read when they are asked for.
        """
        path = Path(path)
        if not (path / MANIFEST).is_file():
            raise InputError(
                f"{path} is not a {cls._NOUN}. Name a folder that `{cls._WRITTEN_BY}` wrote."
            )
        stamp, manifest = Stamp.read(path)
        if manifest["kind"] not in ([kind] if kind else cls._KINDS):
            wanted = f"an {kind}" if kind else f"a {cls._NOUN}"
            raise InputError(f"{path} holds an {manifest['kind']}, but this needs {wanted}.")
        if not manifest["complete"]:
            if not manifest.get("amending"):
                raise InputError(f"{path} is unfinished. Run the command that writes it again.")
            if not to_amend:
                with python_wording({"path": path}):
                    raise InputError(f"{path} is unfinished. Run `fmri interpret` again.")
        return cls(path, manifest, stamp=stamp)

    @property
    def name(self) -> str:
        """The folder's name."""
        return self.path.resolve().name

    @property
    def kind(self) -> Kind:
        """What the folder holds, such as `fMRI cohort`."""
        return Kind(self.manifest["kind"])

    @property
    def report(self) -> Path:
        """The path of `report.html`."""
        return self.path / "report.html"

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""

        def read(file: Path) -> dict[str, Any]:
            summary = upgraded(self.manifest, file.name, json.loads(file.read_bytes()))
            check_summary(summary, self.manifest["kind"])
            return summary

        return self._read("summary.json", read)

    @property
    def participants(self) -> pd.DataFrame:
        """The participants table, in which columns of numbers are numbers and ids are text."""
        from neurotrait.tables.numbers import with_numbers

        return with_numbers(self.people)

    @property
    def people(self) -> pd.DataFrame:
        """The participants table with every cell as text, as it was written."""
        return self._table("participants", None)

    @property
    def excluded(self) -> pd.DataFrame:
        """Who was left out, and why."""
        return self.table("excluded")

    @property
    def parcels(self) -> pd.DataFrame:
        """For fMRI, a row for each parcel."""
        return self.table("parcels")

    def table(self, name: str) -> pd.DataFrame:
        """Read one of the folder's tables.

        Parameters
        ----------
        name
            The file's name without `.tsv`, such as `models`.

        Returns
        -------
        pandas.DataFrame
            The table, with NaN for missing values.
        """
        if name == "participants":
            return self.participants
        return self._table(name, _TEXT_COLUMNS)

    def array(self, name: str) -> np.ndarray:
        """Map one of the folder's arrays into memory.

        Parameters
        ----------
        name
            The file's name without `.npy`, such as `connectomes`.

        Returns
        -------
        numpy.ndarray
            The array, which cannot be changed.
        """
        import numpy as np

        return self._read(f"{name}.npy", lambda file: np.load(file, mmap_mode="r"))

    def file(self, name: str) -> Path:
        """Return the path of the folder's file `name`, such as `atlas.nii.gz`."""
        if self.beside and not (self.path / name).exists():
            return self.beside / name
        return self.path / name

    def has(self, name: str) -> bool:
        """Whether this command, and not one that it replaced or a user, wrote the file."""
        is_staged = not self.manifest["complete"] and (self.path / name).exists()
        return is_staged or name in self.manifest["files"]

    def check_unchanged(self) -> None:
        """Stop if the folder was written again, with other data, since it was opened."""
        if self.stamp:
            self.stamp.check()

    def __fspath__(self) -> str:
        return str(self.path)

    def _table(self, name: str, text_columns: tuple[str, ...] | None) -> pd.DataFrame:
        from neurotrait.tables.delimited import read_tsv

        if self._was_edited(f"{name}.tsv"):
            with python_wording({"path": self.path}):
                raise InputError(
                    f"{self.path / name}.tsv was edited, so its rows no longer fit the stored "
                    "data. Restore it, or run its command again with --overwrite."
                )

        def read(file: Path) -> pd.DataFrame:
            return upgraded(self.manifest, f"{name}.tsv", read_tsv(file, text_columns))

        return self._read(f"{name}.tsv", read)

    def _was_edited(self, name: str) -> bool:
        expected = self.manifest.get("seals", {}).get(name)
        return expected is not None and not self.beside and self._read(name, seal) != expected

    def _read(self, name: str, reader: Callable[[Path], _Content]) -> _Content:
        try:
            return reader(self.file(name))
        except (FileNotFoundError, ValueError, EOFError, KeyError):
            with python_wording({"path": self.path}):
                raise InputError(
                    f"{self.path / name} is missing or damaged. Write it again with --overwrite."
                ) from None


class Cohort(Folder):
    """A folder of prepared people, as `fmri.prepare`, `eeg.prepare` and `pool` return it.

    `Cohort.open` opens one that was written earlier. It can stand wherever its path can.

    Attributes
    ----------
    path : pathlib.Path
        The folder.
    name : str
        The folder's name.
    kind : str
        `fMRI cohort` or `EEG cohort`.
    report : pathlib.Path
        The page on the data's quality.
    summary : dict
        `n_participants`, `n_excluded`, `notes` and the settings. fMRI adds `n_parcels`, and EEG
        `n_recordings` and `channels`.
    participants : pandas.DataFrame
        `participant_id` and your table's columns, with a row for each person (for EEG, for each
        recording). The index is the row's place in the stored data.
    people : pandas.DataFrame
        The same table, with every cell as text.
    excluded : pandas.DataFrame
        `participant_id` and `reason`, for whoever was left out.
    parcels : pandas.DataFrame
        For fMRI: `parcel`, `name`, `n_dead` and `coverage`, in the order of the connectomes' rows.
    is_pool : bool
        Whether `pool` made it from other cohorts.
    manifest : dict
        The content of `neurotrait.json`: the options, the libraries' versions and the files.

    Examples
    --------
    >>> import neurotrait
    >>> cohort = neurotrait.Cohort.open("cohort")
    >>> list(cohort.participants.columns)
    ['participant_id', 'group', 'age', 'site']

    An fMRI cohort's connectomes are Fisher z, by parcel, person and parcel.

    >>> cohort.array("connectomes").shape
    (12, 40, 12)
    """

    _NOUN = "cohort"
    _WRITTEN_BY = "prepare"
    _KINDS = COHORTS

    @property
    def is_pool(self) -> bool:
        """Whether `pool` made it from other cohorts."""
        return "members" in self.summary

    @property
    def people(self) -> pd.DataFrame:
        """The table as text, indexed by each row's place in the data. If edited, it joins by id."""
        import pandas as pd

        from neurotrait.tables.ids import ID
        from neurotrait.tables.participants import read_participants

        ids = pd.Index(self.manifest["ids"])
        if not self._was_edited("participants.tsv") or ids.has_duplicates:
            return super().people
        with python_wording({"path": self.path}):
            table = read_participants(self.path / "participants.tsv")
        table.index = ids.get_indexer(table[ID])
        unknown = table[ID][table.index < 0]
        if len(unknown):
            raise InputError(
                f"{self.path / 'participants.tsv'} was edited, and the cohort has no data for "
                f"{unknown.iloc[0]}. Run prepare again."
            )
        return table.sort_index()

    def _read(self, name: str, reader: Callable[[Path], _Content]) -> _Content:
        try:
            return super()._read(name, reader)
        finally:
            if name != "summary.json":  # which has no rows
                self.check_unchanged()


class Study(Folder):
    """A folder of results, as `fmri.study`, `eeg.study`, `eeg.search` and `audit` return it.

    `Study.open` opens one that was written earlier. It can stand wherever its path can.

    Attributes
    ----------
    path : pathlib.Path
        The folder.
    name : str
        The folder's name.
    kind : str
        `fMRI study`, `EEG study`, `EEG search study` or `audit study`.
    report : pathlib.Path
        The page that opens with the answer.
    summary : dict
        `n_participants`, `classes`, `balanced_accuracy`, `notes`, `tests` (one for each test
        cohort) and more. Each command names what it adds.
    predictions : pandas.DataFrame
        For an fMRI or EEG study: `participant_id`, `cohort`, `fold`, `truth`, `predicted` and
        `score`, with a row for each person and `parcel` (fMRI) or `seed` (EEG).
    parcels : pandas.DataFrame
        For fMRI: `parcel`, `name`, `balanced_accuracy`, `ci_low`, `ci_high`, `p_uncorrected`,
        `p_fwe` and more, with a row for each parcel.
    participants : pandas.DataFrame
        Who was analysed: `participant_id`, and the columns that the study used.
    people : pandas.DataFrame
        The same table, with every cell as text.
    excluded : pandas.DataFrame
        `participant_id`, `reason`, `stage` and `cohort`, for whoever was left out.
    manifest : dict
        The content of `neurotrait.json`: the options, the libraries' versions and the files.

    Examples
    --------
    >>> import neurotrait
    >>> study = neurotrait.Study.open("study")
    >>> study.summary["classes"]
    {'planted': 20, 'control': 20}
    >>> len(study.predictions)  # 40 people by 12 parcels
    480
    >>> sorted(study.table("models")["model"])
    ['confounds_only', 'parcel_mean', 'tangent', 'whole_brain']
    """

    _NOUN = "study"
    _WRITTEN_BY = "study"
    _KINDS = STUDIES

    @property
    def predictions(self) -> pd.DataFrame:
        """The main model's held-out predictions, with a row for each person and parcel or seed."""
        return self.table("predictions")

    def _was_edited(self, name: str) -> bool:
        return name != "parcels.tsv" and super()._was_edited(name)  # a study's joins by label
