"""The demo: simulate files as a user would have them, then run the real commands on them."""

from pathlib import Path

import edfio
import numpy as np
import pandas as pd

from neurotrait import eeg, fmri
from neurotrait.eeg.reading.channels import SCALP
from neurotrait.simulation import scans, signals
from neurotrait.simulation.options import DemoOptions
from neurotrait.storage.draft import Draft, write_folder
from neurotrait.storage.folders import Study
from neurotrait.storage.kinds import Kind
from neurotrait.tables.ids import ID

PLANTED_PARCELS = (4, 13, 22, 27, 35)
PLANTED_ELECTRODES = ("P3", "Pz", "P4", "O1", "O2")
_CREDIT = "the simulation in neurotrait's demo"

_FMRI_PEOPLE = 80
_N_PARCELS = 40
_VOLUMES = (140, 200)
"""The range of the scans' lengths."""
_COUPLING = 0.3

_EEG_PEOPLE = 40
_SECONDS = 60
_RATE = 128
_RHYTHM_STRENGTHS = {"planted": (0.4, 1.2), "control": (0.0, 0.5)}
"""Each group's range. They overlap, as real groups do."""

_MOTION_PEOPLE = 120
_MOTION_PARCELS = 12
_TYPICAL_MOTION = {"patient": 0.26, "control": 0.13}
"""Each group's median framewise displacement, in mm."""
_ARTEFACT_PER_MM = 4


def run_demo(options: DemoOptions) -> list[Study]:
    """Return the fMRI study, the EEG study, and a study in which only head motion differs."""
    data = options.out / "simulated-data"
    _simulate(data, options)
    connectomes = fmri.prepare(
        data / "fmri",
        participants=[data / "fmri-participants.tsv"],
        out=options.out / "simulated-fmri",
        atlas=[data / "atlas.nii.gz"],
        cite=_CREDIT,
        jobs=options.jobs,
        overwrite=options.overwrite,
    )
    recordings = eeg.prepare(
        data / "eeg",
        participants=[data / "eeg-participants.tsv"],
        out=options.out / "simulated-eeg",
        crop=(0, _SECONDS),
        window=20,
        cite=_CREDIT,
        jobs=options.jobs,
        overwrite=options.overwrite,
    )
    fmri_study = fmri.study(
        connectomes,
        target="group",
        out=options.out / "fmri-study",
        adjust=["age"],
        permutations=199,
        seed=options.seed,
        jobs=options.jobs,
        device=options.device,
        overwrite=options.overwrite,
    )
    eeg_study = eeg.study(
        recordings,
        target="group",
        out=options.out / "eeg-study",
        seeds=3,
        epochs=12,
        folds=3,
        batch_size=16,
        seed=options.seed,
        jobs=options.jobs,
        device=options.device,
        overwrite=options.overwrite,
    )
    return [fmri_study, eeg_study, _study_of_motion(data, options)]


def _study_of_motion(data: Path, options: DemoOptions) -> Study:
    cohort = fmri.prepare(
        data / "motion",
        participants=[data / "motion-participants.tsv"],
        out=options.out / "simulated-motion",
        cite=_CREDIT,
        jobs=1,
        overwrite=options.overwrite,
    )
    return fmri.study(
        cohort,
        target="diagnosis",
        out=options.out / "confounded-study",
        C=1,
        gamma="scale",
        permutations=199,
        seed=options.seed,
        jobs=1,  # it is over before a worker could start
        device=options.device,
        overwrite=options.overwrite,
    )


def _simulate(folder: Path, options: DemoOptions) -> None:
    """Write all the data, unless an earlier demo has."""
    recorded = {"seed": options.seed}
    with write_folder(
        folder, Kind.SIMULATION, recorded, fingerprint=None, overwrite=options.overwrite
    ) as draft:
        if options.overwrite or not draft.finished:
            fmri_rng, eeg_rng, motion_rng = np.random.default_rng(options.seed).spawn(3)
            _simulate_fmri(draft, fmri_rng)
            _simulate_eeg(draft, eeg_rng)
            _simulate_motion(draft, motion_rng)
            draft.publish()


def _people(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return a participants table in which group, sex and site are unrelated to each other."""
    table = signals.people(count, rng)
    place_in_group = table.groupby("group").cumcount()
    table["sex"] = np.where(place_in_group % 2 == 0, "female", "male")
    table["site"] = np.where(place_in_group % 4 < 2, "north", "south")
    return table


def _simulate_fmri(draft: Draft, rng: np.random.Generator) -> None:
    """Write a table, an atlas, and each person's scan and confounds as fMRIPrep names them."""
    table = _people(_FMRI_PEOPLE, rng)
    draft.table("fmri-participants", table)
    atlas = scans.template_atlas(_N_PARCELS)
    atlas.to_filename(draft.file("atlas.nii.gz"))
    coupled_columns = [label - 1 for label in PLANTED_PARCELS]
    for person, group in zip(table[ID], table["group"], strict=True):
        coupling = _COUPLING if group == "planted" else 0.0
        n_volumes = int(rng.integers(*_VOLUMES))
        series = signals.parcel_series(n_volumes, _N_PARCELS, coupled_columns, coupling, rng)
        image, confounds = scans.bold(atlas, series, rng)
        stem = f"fmri/{person}/func/{person}_task-rest"
        image.to_filename(draft.file(f"{stem}_space-MNI152NLin2009aSym_desc-preproc_bold.nii.gz"))
        draft.table(f"{stem}_desc-confounds_timeseries", confounds)


def _simulate_motion(draft: Draft, rng: np.random.Generator) -> None:
    """Write a table, and time series in which moving adds one signal to every parcel."""
    table = signals.people(_MOTION_PEOPLE, rng)
    diagnosis = table.pop("group").replace("planted", "patient")
    motion = diagnosis.map(_TYPICAL_MOTION) * rng.lognormal(0, 0.35, len(table))
    draft.table("motion-participants", table.assign(diagnosis=diagnosis, mean_fd=motion.round(3)))
    for person, mean_fd in zip(table[ID], motion, strict=True):
        series = signals.parcel_series(_VOLUMES[1], _MOTION_PARCELS, [], 0.0, rng)
        artefact = _ARTEFACT_PER_MM * mean_fd * rng.standard_normal((len(series), 1))
        np.save(draft.file(f"motion/{person}.npy"), series + artefact)


def _simulate_eeg(draft: Draft, rng: np.random.Generator) -> None:
    """Write a table, and an EDF file for each person."""
    table = _people(_EEG_PEOPLE, rng)
    draft.table("eeg-participants", table)
    for person, group in zip(table[ID], table["group"], strict=True):
        strength = rng.uniform(*_RHYTHM_STRENGTHS[group])
        data = signals.eeg_signals(_SECONDS, _RATE, PLANTED_ELECTRODES, strength, rng)
        channels = [
            edfio.EdfSignal(samples, _RATE, label=f"EEG {name}", physical_dimension="uV")
            for name, samples in zip(SCALP, data, strict=True)
        ]
        edfio.Edf(channels).write(draft.file(f"eeg/{person}.edf"))
