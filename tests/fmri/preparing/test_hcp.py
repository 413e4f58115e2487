"""Folders as the HCP pipelines write them: Young Adult (S1200 and 2025), Aging and Development."""

import nibabel as nib
import numpy as np
import pytest
from numpy.random import default_rng
from preparing_helpers import connectomes_of, fisher_z, prepare, report_of, residuals

from neurotrait import InputError, fmri

pytestmark = pytest.mark.usefixtures("no_figures")

AFFINE = np.diag([4.0, 4, 4, 1])
VOLUMES = 40
LABELS = np.zeros((8, 8, 8), np.int16)
LABELS[:5, :4, :4] = np.arange(1, 6)[:, None, None]
WHITE_MATTER, VENTRICLE = 2, 4  # FreeSurfer's labels for the left ones
TISSUE = np.zeros((8, 8, 8), np.int16)
TISSUE[:4, 4:] = WHITE_MATTER
TISSUE[4:, 4:] = VENTRICLE
BRAIN = nib.cifti2.BrainModelAxis.from_surface(np.arange(5), 5, "cortex_left")
RELEASE_2025 = "hp2000_clean_rclean_tclean"


class HcpRun:
    """Writes a cleaned run as a volume and as CIFTI, beside the files that must not be read.

    `plain` and `denoised` are its connectomes without and with the tissues' signals removed.
    """

    def __init__(self, root, subject, name, cleaning="hp2000_clean", n_volumes=VOLUMES):
        self.folder = root / "raw" / subject / "MNINonLinear/Results" / name
        self.folder.mkdir(parents=True, exist_ok=True)
        self.volume = self.folder / f"{name}_{cleaning}.nii.gz"
        self.dense = self.folder / f"{name}_Atlas_MSMAll_{cleaning}.dtseries.nii"

        rng = default_rng(list(f"{subject}{name}{cleaning}".encode()))
        tissue_signals = rng.standard_normal((n_volumes, 2))
        series = rng.standard_normal((n_volumes, 5)) + tissue_signals.sum(1, keepdims=True)
        self.plain = fisher_z(series)
        self.denoised = fisher_z(residuals(series, tissue_signals))

        self._write_images(series, tissue_signals)
        self._write_files_to_ignore(name, cleaning, tissue_signals, rng)
        if name != "rfMRI_REST":  # a joined scan has no record of motion
            self.mean_fd = self._write_motion(n_volumes, rng)

    def _write_images(self, series, tissue_signals):
        regions = self.folder.parents[1] / "ROIs"
        regions.mkdir(exist_ok=True)
        nib.Nifti1Image(TISSUE, AFFINE).to_filename(regions / "wmparc.2.nii.gz")
        data = np.zeros((8, 8, 8, len(series)))
        for label, signal in enumerate(series.T, start=1):
            data[label == LABELS] = 1000 + signal
        for label, signal in zip((WHITE_MATTER, VENTRICLE), tissue_signals.T, strict=True):
            data[label == TISSUE] = 1000 + signal
        nib.Nifti1Image(data, AFFINE).to_filename(self.volume)
        time = nib.cifti2.SeriesAxis(0, 0.72, len(series))
        nib.Cifti2Image(series, (time, BRAIN)).to_filename(self.dense)

    def _write_files_to_ignore(self, name, cleaning, tissue_signals, rng):
        n_volumes = len(tissue_signals)
        for ending in (".nii.gz", "_Atlas.dtseries.nii", f"_Atlas_{cleaning}.dtseries.nii"):
            (self.folder / f"{name}{ending}").touch()
        for tag, signal in zip(("WM", "CSF"), tissue_signals.T, strict=True):
            np.savetxt(self.folder / f"{name}_{tag}.txt", signal + rng.normal(0, 3, n_volumes))
        standardised = rng.standard_normal((n_volumes, 24))
        np.savetxt(self.folder / "Movement_Regressors_hp0_clean.txt", standardised)

    def _write_motion(self, n_volumes, rng):
        """Write both records of motion, and return Power's mean displacement."""
        np.savetxt(self.folder / "Movement_RelativeRMS.txt", [0] + [0.07] * (n_volumes - 1))
        motion = rng.normal(0, 0.05, (n_volumes, 12)).round(6)
        np.savetxt(self.folder / "Movement_Regressors.txt", motion, "%11.6f")
        steps = np.abs(np.diff(motion, axis=0))
        return np.mean(steps[:, :3].sum(1) + 50 * np.radians(steps[:, 3:6]).sum(1))


def write_atlas(root, surface=False):
    if surface:
        path = root / "atlas.dlabel.nii"
        table = {label: (f"p{label}", (0, 0, 0, 1)) for label in range(6)}
        axes = (nib.cifti2.LabelAxis(["parcels"], table), BRAIN)
        nib.Cifti2Image(np.arange(1.0, 6)[None], axes).to_filename(path)
    else:
        path = root / "atlas.nii"
        nib.Nifti1Image(LABELS, AFFINE).to_filename(path)
    return path


def prepare_hcp(root, ids, surface=False, **options):
    return prepare(root, ids, atlas=write_atlas(root, surface), jobs=1, **options)


def assert_mean_of(cohort, connectomes):
    np.testing.assert_allclose(connectomes_of(cohort)[0], np.mean(connectomes, 0), atol=1e-3)


def mean_fd(cohort):
    return cohort.table("quality")["mean_fd"].tolist()


def test_tissue_signals_come_from_the_cleaned_volume(tmp_path):
    runs = [HcpRun(tmp_path, "100307", name) for name in ("rfMRI_REST1_LR", "rfMRI_REST2_RL")]
    (tmp_path / "open.csv").write_text("Subject,Release,Gender,Age\n100307,Q1,F,26-30\n")
    (tmp_path / "restricted.csv").write_text(
        "Subject,Age_in_Yrs,Family_ID\n100408,33,b\n100307,27,a\n"
    )
    tables = [tmp_path / "open.csv", tmp_path / "restricted.csv"]
    cohort = fmri.prepare(
        tmp_path / "raw",
        participants=tables,
        out=tmp_path / "out",
        atlas=write_atlas(tmp_path),
        jobs=1,
    )
    assert_mean_of(cohort, [run.denoised for run in runs])
    assert cohort.participants.iloc[0][["Gender", "Family_ID"]].tolist() == ["female", "a"]
    assert mean_fd(cohort) == pytest.approx([np.mean([run.mean_fd for run in runs])])
    assert cohort.summary["pipeline"] == "HCP"


def test_cifti_is_taken_as_it_is_unless_tissue_is_asked_for(tmp_path):
    run = HcpRun(tmp_path, "100307", "rfMRI_REST1_LR")
    cohort = prepare_hcp(tmp_path, ["100307"], surface=True)
    assert_mean_of(cohort, [run.plain])
    assert cohort.summary["confounds"] == []
    assert_mean_of(
        prepare_hcp(tmp_path, ["100307"], surface=True, confounds="wm-csf"), [run.denoised]
    )
    run.volume.unlink()
    with pytest.raises(InputError, match="no table or cleaned volume beside it"):
        prepare_hcp(tmp_path, ["100307"], surface=True, confounds="wm-csf")


@pytest.mark.parametrize(
    ("id_", "subject", "cleaning", "names"),
    [
        ("100307", "100307", RELEASE_2025, ["rfMRI_REST1_LR", "rfMRI_REST1_RL"]),
        ("HCD0001305", "HCD0001305_V1_MR", "hp0_clean", ["rfMRI_REST1a_AP", "rfMRI_REST1b_PA"]),
    ],
)
def test_later_releases_give_each_resting_run_once(tmp_path, id_, subject, cleaning, names):
    runs = [HcpRun(tmp_path, subject, name, cleaning) for name in names]
    joined = HcpRun(tmp_path, subject, "rfMRI_REST", cleaning, 2 * VOLUMES)
    task = HcpRun(tmp_path, subject, "tfMRI_CARIT_PA", "hp0_clean")
    HcpRun(tmp_path, subject, "fMRI_CONCAT_ALL", cleaning)
    motion = pytest.approx([np.mean([run.mean_fd for run in runs])])

    cohort = prepare_hcp(tmp_path, [id_])
    assert_mean_of(cohort, [run.denoised for run in runs])
    assert mean_fd(cohort) == motion
    assert cohort.summary["pipeline"] == ("HCP" if id_.isdigit() else "HCP Pipelines")
    assert_mean_of(prepare_hcp(tmp_path, [id_], task="CARIT"), [task.denoised])

    for run in runs:
        run.dense.unlink()
    cohort = prepare_hcp(tmp_path, [id_], surface=True)
    assert_mean_of(cohort, [joined.plain])
    assert mean_fd(cohort) == motion
    with pytest.raises(InputError, match="several runs end to end"):
        prepare_hcp(tmp_path, [id_], select="runs=joined", censor=0.5)


@pytest.mark.parametrize(
    ("subject", "name", "cleaning", "message"),
    [
        ("HCA2_V1_MR", "rfMRI_REST1_AP", "hp0_clean_rclean_tclean", "select='proc=hp0_clean',"),
        ("HCA2_V1_MR", "rfMRI_REST", "hp0_clean", "select='runs=joined'"),
        ("HCA1_V2_MR", "rfMRI_REST2_AP", "hp0_clean", "session='V1'"),
    ],
)
def test_releases_visits_and_joined_runs_are_not_mixed(tmp_path, subject, name, cleaning, message):
    HcpRun(tmp_path, "HCA1_V1_MR", "rfMRI_REST1_AP", "hp0_clean")
    HcpRun(tmp_path, subject, name, cleaning)
    with pytest.raises(InputError, match=message):
        prepare_hcp(tmp_path, ["HCA1", "HCA2"])


def test_one_measure_of_motion_serves_everyone(tmp_path):
    ids = ["HCA1", "HCA2"]
    runs = [HcpRun(tmp_path, f"{id_}_V1_MR", "rfMRI_REST1_AP", "hp0_clean") for id_ in ids]
    (runs[0].folder / "Movement_Regressors.txt").unlink()
    cohort = prepare_hcp(tmp_path, ids)
    assert mean_fd(cohort) == pytest.approx([0.07, 0.07])
    assert cohort.summary["displacement"] == "rms"
    assert "root mean square displacement from the previous" in report_of(cohort)

    (runs[0].folder / "Movement_RelativeRMS.txt").unlink()
    cohort = prepare_hcp(tmp_path, ids)
    assert mean_fd(cohort) == pytest.approx([np.nan, runs[1].mean_fd], nan_ok=True)
    assert any("No usable record of head motion" in note for note in cohort.summary["notes"])
