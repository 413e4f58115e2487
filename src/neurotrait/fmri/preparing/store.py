"""Writing an fMRI cohort: one connectome per person, stored parcel by parcel, and its tables."""

from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd

from neurotrait.cohorts.intake import Intake
from neurotrait.errors import counted, listing
from neurotrait.fmri.atlas.files import write_layer
from neurotrait.fmri.atlas.parcellation import Parcellation
from neurotrait.fmri.preparing import connectome, quality, sketches
from neurotrait.fmri.preparing.confounds import Denoising
from neurotrait.fmri.preparing.layout import Layout
from neurotrait.fmri.preparing.table_motion import motion_by_id
from neurotrait.storage.draft import Draft, ReportWriter
from neurotrait.storage.files import array_file, digest, write_array
from neurotrait.tables.ids import ID, file_stem

_BLOCK_VALUES = 2**24
_Z_OF_IDENTICAL_SIGNALS = connectome.LARGEST_Z - 1e-3
_RUN_MEASURES = [
    "mean_fd",
    "n_volumes",
    "n_dropped",
    "n_censored",
    "degrees_of_freedom",
    "on_brain",
]


@dataclass(frozen=True)
class Processing:
    """Where a cohort's files came from, and what was done to them."""

    pipeline: str
    """The pipeline that wrote them, or else `images`, `parcels` or `arrays`."""
    denoising: Denoising
    space: str | None = None
    """The scans' template. None for series and matrices."""
    parcel_summary: str | None = None
    """How a parcel's voxels became one signal. None for series and matrices."""
    adult_template: bool = True
    rms_displacement: bool = False
    """Whether head motion is HCP's root mean square displacement, rather than Power's."""


@dataclass(frozen=True)
class CohortFacts:
    """What an fMRI cohort's summary.json holds, beside the facts that every cohort has."""

    n_parcels: int
    processing: Processing
    atlases: list[str] | None
    """None if the parcels came with the files, and no atlas was given."""
    credits: list[str]
    """The papers to cite for the atlases."""
    digest: str
    """Changes with the parcels and with anyone's measures of quality."""

    def as_json(self) -> dict[str, Any]:
        """Return the facts under their stored names. The cohort's fingerprint covers these too."""
        processing = self.processing
        denoising = processing.denoising
        facts: dict[str, Any] = {
            "n_parcels": self.n_parcels,
            "pipeline": processing.pipeline,
            "space": processing.space,
            "parcel_summary": processing.parcel_summary,
            "confounds": denoising.confounds,
            "band": denoising.band,
            "drop_volumes": denoising.drop_volumes,
            "censor": denoising.censor,
            "max_fd": denoising.max_fd,
            "tr": denoising.tr,
        }
        if not processing.adult_template:
            facts["adult_template"] = False
        if processing.rms_displacement:
            facts["displacement"] = "rms"
        if self.atlases is not None:
            facts["atlases"] = self.atlases
            facts["credits"] = self.credits
        facts["digest"] = self.digest
        return facts


class _ConnectomeMeasures(NamedTuple):
    """What the people's connectomes show."""

    dead: np.ndarray
    """(people, parcels), True where a parcel has no connection."""
    table: pd.DataFrame
    """Each person's `mean_z` and `typicality`, by id."""
    mean_square_z: pd.Series
    """By id."""


def store(
    intake: Intake,
    layout: Layout,
    parcellation: Parcellation | None,
    processing: Processing,
    draft: Draft,
    add_report: ReportWriter,
    *,
    save_timeseries: bool,
) -> None:
    """Write the connectomes and the tables of the files that passed screening, and publish them."""
    people = intake.by_person()
    ids = list(people)
    parcels = _parcel_table(layout, parcellation)
    parcel_names = parcels["name"].to_numpy()
    if parcellation is not None:
        names_by_label = dict(zip(parcels["parcel"], parcel_names, strict=True))
        write_layer(parcellation.merged(), names_by_label, draft.staging)
    connectomes = _write_connectomes(intake, layout, parcel_names, draft)
    dead = connectomes.dead
    if save_timeseries:
        _write_timeseries(people, layout, parcel_names, draft)

    runs = _run_table(intake, people)
    draft.table("files", runs)
    coverage = _measured_coverage(intake, runs, draft)
    if coverage is None:
        coverage = ~dead
    else:
        _write_coverage(ids, parcels, coverage, draft)
    draft.table("parcels", parcels.assign(n_dead=dead.sum(0), coverage=coverage.mean(0)))
    _write_dead_parcels(ids, parcels, dead, draft)

    runs_by_person = runs.groupby(ID, sort=False)
    covariates = pd.DataFrame(
        {
            "mean_fd": runs_by_person["mean_fd"].mean(),
            "n_volumes": runs_by_person["n_volumes"].sum(min_count=1),
            "coverage": coverage.mean(1),
        }
    )
    measures = covariates.join(connectomes.table).assign(n_runs=runs_by_person.size())
    white_noise = quality.is_white_noise(connectomes.mean_square_z, (~dead).sum(1), runs)
    _write_quality(intake, measures, white_noise, draft)

    intake.note_repeats("Each person's connectomes were averaged as Fisher z.")
    _note_dead_parcels(intake, parcel_names, dead)
    facts = CohortFacts(
        n_parcels=len(parcels),
        processing=processing,
        atlases=None if parcellation is None else list(parcels["atlas"].unique()),
        credits=[] if parcellation is None else parcellation.credits,
        digest=digest(parcels.to_csv(), measures.to_numpy(float)),
    )
    participants = _participants_table(intake, covariates, processing.pipeline)
    intake.publish(draft, participants, facts.as_json(), add_report)


def _parcel_table(layout: Layout, parcellation: Parcellation | None) -> pd.DataFrame:
    """List the parcels. The files' header names them, unless an atlas does."""
    if parcellation is None:
        labels = np.arange(1, layout.n_parcels + 1)
        return pd.DataFrame({"parcel": labels, "name": layout.names or labels.astype(str)})
    parcels = parcellation.table.copy()
    atlas_lacks_names = (parcels["name"] == parcels["parcel"].astype(str)).all()
    if layout.named and atlas_lacks_names:
        parcels["name"] = layout.names
    return parcels


def _write_connectomes(
    intake: Intake, layout: Layout, parcel_names: np.ndarray, draft: Draft
) -> _ConnectomeMeasures:
    """Write each person's connectome and the cohort's mean, and measure them on the way."""
    people = intake.by_person()
    n_people, n_parcels = len(people), len(parcel_names)
    dead = np.empty((n_people, n_parcels), bool)
    total = np.zeros((n_parcels, n_parcels))
    n_known = np.zeros((n_parcels, n_parcels), np.int32)
    mean_z = []
    mean_square_z = []
    identical = []
    with (
        sketches.collect(draft.parts.path) as sketched,
        array_file(draft.file("connectomes.npy"), (n_parcels, n_people, n_parcels)) as file,
    ):
        writer = _ConnectomeWriter(file, n_people, n_parcels)
        for row, (id_, files) in enumerate(people.items()):
            z = connectome.mean_of_runs([layout.connectome(name) for name in files])
            writer.append(z)
            sketched.append(connectome.sketch(z))
            known = np.isfinite(z)
            dead[row] = ~known.any(0)
            np.add(total, z, out=total, where=known)
            n_known += known
            mean_z.append(z.mean(where=known))
            mean_square_z.append(np.square(z).mean(where=known))
            are_identical = z >= _Z_OF_IDENTICAL_SIGNALS
            if are_identical.any():
                first, second = np.argwhere(are_identical)[0]
                identical.append(f"{parcel_names[first]} and {parcel_names[second]} in {id_}")
        typicality = quality.typicality(sketched)

    mean_connectome = total / np.where(n_known > 0, n_known, np.nan)
    write_array(draft.file("mean_connectome.npy"), mean_connectome.astype(np.float32))
    if identical:
        note = "In some people, two parcels have identical signals. Check how they were extracted."
        intake.notes.add(note, about=identical)
    table = pd.DataFrame({"mean_z": mean_z, "typicality": typicality}, index=list(people))
    return _ConnectomeMeasures(dead, table, pd.Series(mean_square_z, table.index))


class _ConnectomeWriter:
    """Takes connectomes person by person, and stores them as (parcels, people, parcels).

    A person's values lie all over that file, so people are gathered and written in blocks.
    """

    def __init__(self, file: BinaryIO, n_people: int, n_parcels: int) -> None:
        self._file = file
        self._data_start = file.tell()
        self._n_people = n_people
        self._n_parcels = n_parcels
        self._n_written = 0
        self._start_block()

    def append(self, z: np.ndarray) -> None:
        """Add the next person's (parcels, parcels). The last person completes the file."""
        self._block[:, self._n_in_block] = z
        self._n_in_block += 1
        if self._n_in_block == self._block.shape[1]:
            self._write_block()
            self._start_block()

    def _start_block(self) -> None:
        most_people = max(1, _BLOCK_VALUES // self._n_parcels**2)
        n_people = min(most_people, self._n_people - self._n_written)
        self._block = np.empty((self._n_parcels, n_people, self._n_parcels), np.float32)
        self._n_in_block = 0

    def _write_block(self) -> None:
        row_bytes = self._n_parcels * self._block.itemsize
        for parcel, rows in enumerate(self._block):
            n_rows_before = parcel * self._n_people + self._n_written
            self._file.seek(self._data_start + n_rows_before * row_bytes)
            self._file.write(rows.data)
        self._n_written += self._n_in_block


def _write_timeseries(
    people: dict[str, list[str]], layout: Layout, parcel_names: np.ndarray, draft: Draft
) -> None:
    """Write each person's runs one below the other. A matrix has no series to write."""
    for id_, files in people.items():
        runs = [series for series in map(layout.series, files) if series is not None]
        if runs:
            table = pd.DataFrame(np.vstack(runs), columns=parcel_names)
            draft.table(f"timeseries/{file_stem(id_)}", table)


def _run_table(intake: Intake, people: dict[str, list[str]]) -> pd.DataFrame:
    """List each file with its person and what was measured in it, in the order of `people`."""
    files = [name for names in people.values() for name in names]
    records = pd.DataFrame([intake.records[name] for name in files])
    measures = records.reindex(columns=_RUN_MEASURES).astype(float)
    return pd.DataFrame({ID: [intake.files[name] for name in files], "file": files}).join(measures)


def _measured_coverage(intake: Intake, runs: pd.DataFrame, draft: Draft) -> np.ndarray | None:
    """Return (people, parcels), the mean share that has signal. Only scans give one."""
    files = list(runs["file"])
    if "coverage" not in intake.records[files[0]]["arrays"]:
        return None
    by_run = [np.array(draft.parts.array(intake.keys[name], "coverage")) for name in files]
    return pd.DataFrame(by_run).groupby(runs[ID], sort=False).mean().to_numpy()


def _write_coverage(
    ids: list[str], parcels: pd.DataFrame, coverage: np.ndarray, draft: Draft
) -> None:
    shares = pd.DataFrame(coverage.round(3), columns=parcels["parcel"].astype(str).to_numpy())
    draft.table("coverage", pd.DataFrame({ID: ids}).join(shares))


def _write_quality(
    intake: Intake, measures: pd.DataFrame, white_noise: pd.Series, draft: Draft
) -> None:
    """Write the `measures`, which are by id, with each person's flags."""
    motion = measures["mean_fd"].fillna(motion_by_id(intake.table))
    flags = quality.flag_outliers(measures.assign(mean_fd=motion), white_noise)
    draft.table("quality", measures.assign(outlier=flags).reset_index())
    if white_noise.any():
        intake.notes.add(
            f"The time series of {counted(int(white_noise.sum()), 'person')} look like white "
            "noise: their parcels are no more correlated than random numbers. They were kept.",
            about=white_noise.index[white_noise],
        )


def _write_dead_parcels(
    ids: list[str], parcels: pd.DataFrame, dead: np.ndarray, draft: Draft
) -> None:
    person_rows, parcel_rows = np.nonzero(dead)
    table = parcels[["parcel", "name"]].iloc[parcel_rows]
    table.insert(0, ID, [ids[row] for row in person_rows])
    draft.table("dead_parcels", table)


def _note_dead_parcels(intake: Intake, parcel_names: np.ndarray, dead: np.ndarray) -> None:
    if not dead.any():
        return
    dead_names = parcel_names[dead.any(0)]
    n_people = int(dead.any(1).sum())
    intake.notes.add(
        f"Some parcels are dead (have no usable signal) in {counted(n_people, 'person')}. The "
        f"cohort's dead_parcels.tsv names them: {counted(len(dead_names), 'parcel')} in all "
        f"({listing(dead_names, 3)}). A study imputes their connections from its training people."
    )


def _participants_table(intake: Intake, covariates: pd.DataFrame, pipeline: str) -> pd.DataFrame:
    """Return the user's rows, beside the covariates that are known for someone.

    `covariates` is indexed by id. Of plain arrays, only head motion is added.
    """
    if pipeline == "arrays":
        covariates = covariates[["mean_fd"]]
    known = covariates.dropna(axis=1, how="all")
    return intake.rows(list(covariates.index), known.reset_index(drop=True))
