"""Store tiny cohorts and studies in the format of the neurotrait that runs this script.

    python tests/stored/make.py /data

Run it once for each format version, with the first release that writes that version. Manifests
record where their input was, so name a new folder whose path may be published. It is removed.
"""

import shutil
import sys
import tarfile
from pathlib import Path

import edfio
import numpy as np

import neurotrait
from neurotrait import eeg, fmri
from neurotrait.eeg.reading.channels import SCALP
from neurotrait.simulation import scans, signals
from neurotrait.storage.upgrade import FORMAT_VERSION

SAMPLE = {"target": "group", "where": "use=study"}


def make_fmri(raw: Path, out: Path, rng: np.random.Generator) -> None:
    """Simulate 24 people's scans in `raw`. Prepare them, and study 20 of them, in `out`."""
    table = signals.people(24, rng)
    atlas = scans.template_atlas(8, step=6)
    atlas.to_filename(raw / "atlas.nii.gz")
    for id_, group in zip(table["participant_id"], table["group"], strict=True):
        coupling = 0.7 if group == "planted" else 0.0
        series = signals.parcel_series(100, 8, [1, 4, 6], coupling, rng)
        image, confounds = scans.bold(atlas, series, rng)
        stem = raw / "fmri" / id_ / "func" / f"{id_}_task-rest"
        stem.parent.mkdir(parents=True)
        image.to_filename(f"{stem}_space-MNI152NLin2009aSym_desc-preproc_bold.nii.gz")
        confounds.to_csv(f"{stem}_desc-confounds_timeseries.tsv", sep="\t", index=False)
    table.assign(use=["study"] * 20 + ["new"] * 4).to_csv(raw / "fmri.csv", index=False)
    cohort = fmri.prepare(
        raw / "fmri",
        participants=raw / "fmri.csv",
        atlas=raw / "atlas.nii.gz",
        out=out / "fmri-cohort",
    )
    fmri.study(cohort, adjust="age", folds=2, permutations=19, out=out / "fmri-study", **SAMPLE)


def make_eeg(raw: Path, out: Path, rng: np.random.Generator) -> None:
    """Simulate 14 people's recordings in `raw`. Prepare them, and study 12 of them, in `out`."""
    table = signals.people(14, rng).assign(group=["planted", "control"] * 7)
    (raw / "eeg").mkdir()
    for id_, group in zip(table["participant_id"], table["group"], strict=True):
        rhythm = 2.0 if group == "planted" else 0.0
        data = signals.eeg_signals(6, 100, ("O1", "O2"), rhythm, rng)
        channels = [
            edfio.EdfSignal(samples, 100, label=name, physical_dimension="uV")
            for name, samples in zip(SCALP, data, strict=True)
        ]
        edfio.Edf(channels).write(raw / "eeg" / f"{id_}.edf")
    table.assign(use=["study"] * 12 + ["new"] * 2).to_csv(raw / "eeg.csv", index=False)
    cohort = eeg.prepare(
        raw / "eeg",
        participants=raw / "eeg.csv",
        crop=(0, 6),
        window=6,
        no_asr=True,
        out=out / "eeg-cohort",
    )
    eeg.study(cohort, seeds=1, folds=2, epochs=2, out=out / "eeg-study", **SAMPLE)
    eeg.search(cohort, model="shallow", trials=2, epochs=2, out=out / "eeg-search", **SAMPLE)


def for_archive(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Leave out owners, times and the drawings, which are large and which nothing reads."""
    if Path(member.name).name in ("figures", "report.html"):
        return None
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def make_folders(raw: Path, out: Path) -> None:
    """Write every folder that is stored, and each study's predictions for the other people."""
    rng = np.random.default_rng(0)
    raw.mkdir()
    make_fmri(raw, out, rng)
    make_eeg(raw, out, rng)
    for kind in ("fmri", "eeg"):
        study = out / f"{kind}-study"
        cohort = out / f"{kind}-cohort"
        neurotrait.predict(study, cohort, where="use=new", out=out / f"{kind}-predicted.tsv")
    neurotrait.audit(out / "fmri-study", by="age", out=out / "audit")


def main(work: Path) -> None:
    """Make the folders in the new folder `work`, pack them beside this script, and remove it."""
    archive = Path(__file__).parent / f"v{FORMAT_VERSION}" / "folders.tar.xz"
    if archive.exists():
        sys.exit(f"{archive} exists, and must stay as its release wrote it.")
    work.mkdir()
    try:
        out = work / "out"
        make_folders(work / "raw", out)
        archive.parent.mkdir(exist_ok=True)
        with tarfile.open(archive, "w:xz") as packed:
            for path in sorted(out.iterdir()):
                packed.add(path, path.name, filter=for_archive)
    finally:
        shutil.rmtree(work)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
