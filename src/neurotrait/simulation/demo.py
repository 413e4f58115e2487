"""The demo: simulate files as a user would have them, then run the real commands on them."""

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


def run_demo(options: DemoOptions) -> list[Study]:
    """Return the fMRI study and the EEG study."""
    out, seed, overwrite = options.out, options.seed, options.overwrite
    jobs, device = options.jobs, options.device
    data = out / "simulated-data"
    with write_folder(
        data, Kind.SIMULATION, {"seed": seed}, fingerprint=None, overwrite=overwrite
    ) as draft:
        if overwrite or not draft.finished:
            fmri_rng, eeg_rng = np.random.default_rng(seed).spawn(2)
            _simulate_fmri(draft, fmri_rng)
            _simulate_eeg(draft, eeg_rng)
            draft.publish()

    connectomes = fmri.prepare(
        data / "fmri",
        participants=[data / "fmri-participants.tsv"],
        out=out / "simulated-fmri",
        atlas=[data / "atlas.nii.gz"],
        cite=_CREDIT,
        jobs=jobs,
        overwrite=overwrite,
    )
    recordings = eeg.prepare(
        data / "eeg",
        participants=[data / "eeg-participants.tsv"],
        out=out / "simulated-eeg",
        crop=(0, 60),
        window=20,
        cite=_CREDIT,
        jobs=jobs,
        overwrite=overwrite,
    )
    return [
        fmri.study(
            connectomes,
            target="group",
            out=out / "fmri-study",
            adjust=["age"],
            permutations=199,
            seed=seed,
            jobs=jobs,
            device=device,
            overwrite=overwrite,
        ),
        eeg.study(
            recordings,
            target="group",
            out=out / "eeg-study",
            seeds=3,
            epochs=12,
            folds=3,
            batch_size=16,
            seed=seed,
            jobs=jobs,
            device=device,
            overwrite=overwrite,
        ),
    ]


def _people(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Sex and site go with nothing: they alternate within each group."""
    table = signals.people(count, rng)
    place = table.groupby("group").cumcount()
    sex, site = (
        np.array(["female", "male"])[place % 2],
        np.array(["north", "south"])[place // 2 % 2],
    )
    return table.assign(sex=sex, site=site)


def _simulate_fmri(draft: Draft, rng: np.random.Generator) -> None:
    table, atlas = _people(80, rng), scans.template_atlas(40)
    draft.table("fmri-participants", table)
    atlas.to_filename(draft.file("atlas.nii.gz"))
    coupled = [label - 1 for label in PLANTED_PARCELS]
    for id_, group in zip(table[ID], table["group"], strict=True):
        strength = 0.3 if group == "planted" else 0.0
        series = signals.parcel_series(int(rng.integers(140, 200)), 40, coupled, strength, rng)
        image, confounds = scans.bold(atlas, series, rng)
        stem = f"fmri/{id_}/func/{id_}_task-rest"
        image.to_filename(draft.file(f"{stem}_space-MNI152NLin2009aSym_desc-preproc_bold.nii.gz"))
        draft.table(f"{stem}_desc-confounds_timeseries", confounds)


def _simulate_eeg(draft: Draft, rng: np.random.Generator) -> None:
    table, rate = _people(40, rng), 128
    draft.table("eeg-participants", table)
    for id_, group in zip(table[ID], table["group"], strict=True):
        strength = rng.uniform(0.4, 1.2) if group == "planted" else rng.uniform(0, 0.5)
        data = signals.eeg_signals(60, rate, PLANTED_ELECTRODES, strength, rng)
        channels = [
            edfio.EdfSignal(samples, rate, label=f"EEG {name}", physical_dimension="uV")
            for name, samples in zip(SCALP, data, strict=True)
        ]
        edfio.Edf(channels).write(draft.file(f"eeg/{id_}.edf"))
