"""Folders as the HCP pipelines write them: Young Adult (S1200 and 2025), Aging and Development."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neurotrait import InputError, fmri

pytestmark = pytest.mark.usefixtures("no_figures")

AFFINE = np.diag([4.0, 4, 4, 1])
VOLUMES = 40
LABELS, TISSUE = np.zeros((2, 8, 8, 8), np.int16)
LABELS[:5, :4, :4] = np.arange(1, 6)[:, None, None]
TISSUE[:4, 4:], TISSUE[4:, 4:] = 2, 4  # FreeSurfer's left white matter and lateral ventricle
BRAIN = nib.cifti2.BrainModelAxis.from_surface(np.arange(5), 5, "cortex_left")
RELEASE_2025 = "hp2000_clean_rclean_tclean"


def fisher(series):
    r = np.corrcoef(series.T)
    np.fill_diagonal(r, np.nan)
    return np.arctanh(r)


class Run:
    """A cleaned run as a volume and as CIFTI, beside the files that must not be read."""

    def __init__(self, root, subject, name, cleaning="hp2000_clean", volumes=VOLUMES):
        rng = np.random.default_rng(list(f"{subject}{name}{cleaning}".encode()))
        self.folder = root / "raw" / subject / "MNINonLinear/Results" / name
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder.parents[1] / "ROIs").mkdir(exist_ok=True)
        nib.Nifti1Image(TISSUE, AFFINE).to_filename(self.folder.parents[1] / "ROIs/wmparc.2.nii.gz")

        tissue = rng.standard_normal((volumes, 2))
        series = rng.standard_normal((volumes, 5)) + tissue.sum(1, keepdims=True)
        data = np.zeros((8, 8, 8, volumes))
        data[LABELS > 0] = 1000 + series.T[LABELS[LABELS > 0] - 1]
        data[TISSUE == 2], data[TISSUE == 4] = 1000 + tissue.T
        self.volume = self.folder / f"{name}_{cleaning}.nii.gz"
        nib.Nifti1Image(data, AFFINE).to_filename(self.volume)
        self.dense = self.folder / f"{name}_Atlas_MSMAll_{cleaning}.dtseries.nii"
        axes = (nib.cifti2.SeriesAxis(0, 0.72, volumes), BRAIN)
        nib.Cifti2Image(series, axes).to_filename(self.dense)
        design = np.column_stack([np.ones(volumes), tissue])
        self.plain = fisher(series)
        self.denoised = fisher(series - design @ np.linalg.lstsq(design, series)[0])

        for ending in (".nii.gz", "_Atlas.dtseries.nii", f"_Atlas_{cleaning}.dtseries.nii"):
            (self.folder / f"{name}{ending}").touch()
        for tag, signal in zip(("WM", "CSF"), tissue.T, strict=True):
            np.savetxt(self.folder / f"{name}_{tag}.txt", signal + rng.normal(0, 3, volumes))
        standardised = rng.standard_normal((volumes, 24))
        np.savetxt(self.folder / "Movement_Regressors_hp0_clean.txt", standardised)
        if name != "rfMRI_REST":
            motion = rng.normal(0, 0.05, (volumes, 12)).round(6)
            np.savetxt(self.folder / "Movement_Regressors.txt", motion, "%11.6f")
            steps = np.abs(np.diff(motion, axis=0))
            self.mean_fd = np.mean(steps[:, :3].sum(1) + 50 * np.radians(steps[:, 3:6]).sum(1))
            np.savetxt(self.folder / "Movement_RelativeRMS.txt", [0] + [0.07] * (volumes - 1))


def prepare(root, ids, surface=False, **options):
    if surface:
        atlas = root / "atlas.dlabel.nii"
        table = {label: (f"p{label}", (0, 0, 0, 1)) for label in range(6)}
        axes = (nib.cifti2.LabelAxis(["parcels"], table), BRAIN)
        nib.Cifti2Image(np.arange(1.0, 6)[None], axes).to_filename(atlas)
    else:
        atlas = root / "atlas.nii"
        nib.Nifti1Image(LABELS, AFFINE).to_filename(atlas)
    options = {"participants": pd.DataFrame({"participant_id": ids})} | options
    return fmri.prepare(
        root / "raw", out=root / "out", atlas=atlas, overwrite=True, jobs=1, **options
    )


def assert_mean_of(cohort, connectomes):
    np.testing.assert_allclose(
        cohort.array("connectomes")[:, 0], np.mean(connectomes, 0), atol=1e-3
    )


def mean_fd(cohort):
    return cohort.table("quality")["mean_fd"].tolist()


def test_tissue_signals_come_from_the_cleaned_volume(tmp_path):
    runs = [Run(tmp_path, "100307", name) for name in ("rfMRI_REST1_LR", "rfMRI_REST2_RL")]
    (tmp_path / "open.csv").write_text("Subject,Release,Gender,Age\n100307,Q1,F,26-30\n")
    (tmp_path / "restricted.csv").write_text(
        "Subject,Age_in_Yrs,Family_ID\n100408,33,b\n100307,27,a\n"
    )
    tables = [tmp_path / "open.csv", tmp_path / "restricted.csv"]
    cohort = prepare(tmp_path, [], participants=tables)
    assert_mean_of(cohort, [run.denoised for run in runs])
    assert cohort.participants.iloc[0][["Gender", "Family_ID"]].tolist() == ["female", "a"]
    assert mean_fd(cohort) == pytest.approx([np.mean([run.mean_fd for run in runs])])
    assert cohort.summary["pipeline"] == "HCP"


def test_cifti_is_taken_as_it_is_unless_tissue_is_asked_for(tmp_path):
    run = Run(tmp_path, "100307", "rfMRI_REST1_LR")
    cohort = prepare(tmp_path, ["100307"], surface=True)
    assert_mean_of(cohort, [run.plain])
    assert cohort.summary["confounds"] == []
    assert_mean_of(prepare(tmp_path, ["100307"], True, confounds="wm-csf"), [run.denoised])
    run.volume.unlink()
    with pytest.raises(InputError, match="no table or cleaned volume beside it"):
        prepare(tmp_path, ["100307"], surface=True, confounds="wm-csf")


@pytest.mark.parametrize(
    ("id_", "subject", "cleaning", "names"),
    [
        ("100307", "100307", RELEASE_2025, ["rfMRI_REST1_LR", "rfMRI_REST1_RL"]),
        ("HCD0001305", "HCD0001305_V1_MR", "hp0_clean", ["rfMRI_REST1a_AP", "rfMRI_REST1b_PA"]),
    ],
)
def test_later_releases_give_each_resting_run_once(tmp_path, id_, subject, cleaning, names):
    runs = [Run(tmp_path, subject, name, cleaning) for name in names]
    joined = Run(tmp_path, subject, "rfMRI_REST", cleaning, 2 * VOLUMES)
    task = Run(tmp_path, subject, "tfMRI_CARIT_PA", "hp0_clean")
    Run(tmp_path, subject, "fMRI_CONCAT_ALL", cleaning)
    motion = pytest.approx([np.mean([run.mean_fd for run in runs])])

    cohort = prepare(tmp_path, [id_])
    assert_mean_of(cohort, [run.denoised for run in runs])
    assert mean_fd(cohort) == motion
    assert cohort.summary["pipeline"] == ("HCP" if id_.isdigit() else "HCP Pipelines")
    assert_mean_of(prepare(tmp_path, [id_], task="CARIT"), [task.denoised])

    for run in runs:
        run.dense.unlink()
    cohort = prepare(tmp_path, [id_], surface=True)
    assert_mean_of(cohort, [joined.plain])
    assert mean_fd(cohort) == motion
    with pytest.raises(InputError, match="several runs end to end"):
        prepare(tmp_path, [id_], select="runs=joined", censor=0.5)


@pytest.mark.parametrize(
    ("subject", "name", "cleaning", "message"),
    [
        ("HCA2_V1_MR", "rfMRI_REST1_AP", "hp0_clean_rclean_tclean", "--select proc=hp0_clean,"),
        ("HCA2_V1_MR", "rfMRI_REST", "hp0_clean", "--select runs="),
        ("HCA1_V2_MR", "rfMRI_REST2_AP", "hp0_clean", "--session V1"),
    ],
)
def test_releases_visits_and_joined_runs_are_not_mixed(tmp_path, subject, name, cleaning, message):
    Run(tmp_path, "HCA1_V1_MR", "rfMRI_REST1_AP", "hp0_clean")
    Run(tmp_path, subject, name, cleaning)
    with pytest.raises(InputError, match=message):
        prepare(tmp_path, ["HCA1", "HCA2"])


def test_one_measure_of_motion_serves_everyone(tmp_path):
    ids = ["HCA1", "HCA2"]
    runs = [Run(tmp_path, f"{id_}_V1_MR", "rfMRI_REST1_AP", "hp0_clean") for id_ in ids]
    (runs[0].folder / "Movement_Regressors.txt").unlink()
    cohort = prepare(tmp_path, ids)
    assert mean_fd(cohort) == pytest.approx([0.07, 0.07])
    assert "root mean square displacement from the previous" in cohort.report.read_text("utf-8")

    (runs[0].folder / "Movement_RelativeRMS.txt").unlink()
    cohort = prepare(tmp_path, ids)
    assert mean_fd(cohort) == pytest.approx([np.nan, runs[1].mean_fd], nan_ok=True)
    assert any("No usable record of head motion" in note for note in cohort.summary["notes"])
