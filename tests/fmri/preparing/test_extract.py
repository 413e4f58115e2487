"""From scans to parcel signals, against a plain SVD, least squares and nilearn."""

import nibabel as nib
import numpy as np
import pytest
from nilearn import image as nilearn_image
from nilearn.maskers import NiftiLabelsMasker
from numpy.random import default_rng
from preparing_helpers import prepare, report_of, residuals
from scipy.fft import dct, idct

from neurotrait import InputError
from neurotrait.fmri.atlas.loading import load_atlases
from neurotrait.fmri.preparing import extract, signals, tissue
from neurotrait.fmri.preparing.confounds import Denoising
from neurotrait.fmri.reading import arrays
from neurotrait.fmri.reading.sources import Run
from neurotrait.notes import Notes
from neurotrait.simulation import scans

pytestmark = pytest.mark.usefixtures("no_figures")


def svd_eigenvariate(values):
    u, s, vt = np.linalg.svd(values, full_matrices=False)
    return np.sign(vt[0].sum()) * u[:, 0] * s[0] / np.sqrt(values.shape[1])


def prepare_one(folder, **options):
    return prepare(folder, ["sub-1"], save_timeseries=True, **options)


def series_of(cohort):
    return cohort.table("timeseries/sub-1").to_numpy()


@pytest.fixture(scope="module")
def small_atlas():
    return scans.template_atlas(12, step=5)


class Scan:
    """A simulated scan of 120 volumes and 12 parcels. A test may change it before `write`."""

    def __init__(self, folder, atlas_image):
        self.raw = folder / "raw"
        self.raw.mkdir()
        self.atlas = folder / "atlas.nii.gz"
        atlas_image.to_filename(self.atlas)
        self.labels = np.asarray(atlas_image.dataobj)
        self.affine = atlas_image.affine
        parcel_series = default_rng(0).standard_normal((120, 12))
        image, self.table = scans.bold(atlas_image, parcel_series, default_rng(1))
        self.header = image.header
        self.data = image.get_fdata()

    def write(self, name="sub-1_bold.nii.gz", with_table=True):
        image = nib.Nifti1Image(self.data, self.affine, self.header, dtype=np.float32)
        image.to_filename(self.raw / name)
        if with_table:
            self.table.to_csv(self.raw / "sub-1_confounds.tsv", sep="\t", index=False, na_rep="n/a")

    def expected(self, regressors, keep=slice(None)):
        """Return the parcels' eigenvariates (kept volumes, parcels) after denoising each voxel."""
        series = []
        for label in range(1, 13):
            voxels = self.data[self.labels == label].T[keep]
            series.append(svd_eigenvariate(residuals(voxels, np.asarray(regressors)[keep])))
        return np.transpose(series)


@pytest.fixture
def scan(tmp_path, small_atlas):
    return Scan(tmp_path, small_atlas)


@pytest.mark.parametrize("shape", [(300, 1), (300, 60), (300, 250), (150, 700), (40, 300)])
@pytest.mark.parametrize("shared", [0, 0.5])
def test_eigenvariate_equals_a_plain_svd(shape, shared):
    common_signal = default_rng(1).standard_normal((shape[0], 1))
    values = default_rng(0).standard_normal(shape) + shared * common_signal
    np.testing.assert_allclose(signals.eigenvariate(values), svd_eigenvariate(values), atol=1e-7)


def test_identical_voxels_return_their_series():
    series = default_rng(0).standard_normal(200)
    np.testing.assert_allclose(signals.eigenvariate(np.tile(series, (150, 1)).T), series)


@pytest.mark.parametrize(
    ("file", "grid"),
    [
        ("schaefer/Schaefer2018_400Parcels_7Networks_order_FSLMNI152_2mm.nii.gz", None),
        ("anatomical/atlas_aal.nii.gz", None),
        ("brainnetome/BN_Atlas_246_2mm.nii.gz", np.diag([3.0, 3.0, 3.5])),
    ],
)
def test_whole_brain_runs_on_real_atlases(data, tmp_path, file, grid):
    path = data / "imaging/atlases" / file
    atlas = nib.load(path)
    if grid is not None:
        atlas = nilearn_image.resample_img(atlas, grid, interpolation="nearest")
    labels = np.asarray(atlas.dataobj)
    present = np.unique(labels)[1:]
    image, _ = scans.bold(atlas, default_rng(0).standard_normal((24, len(present))), default_rng(1))
    image.header.set_slope_inter(0.5, 3)
    (tmp_path / "raw").mkdir()
    image.to_filename(tmp_path / "raw/sub-1.nii.gz")
    image = nib.load(tmp_path / "raw/sub-1.nii.gz")

    means = series_of(prepare_one(tmp_path, atlas=path, confounds="none", summary="mean"))
    expected = NiftiLabelsMasker(path, standardize=None).fit_transform(image)
    np.testing.assert_allclose(means, expected, rtol=1e-5)
    values = image.get_fdata()[labels > 0]
    voxel_labels = labels[labels > 0]
    expected = []
    for label in present:
        voxels = values[voxel_labels == label].T
        expected.append(svd_eigenvariate(voxels - voxels.mean(0)))
    eigenvariates = series_of(prepare_one(tmp_path, atlas=path, confounds="none"))
    np.testing.assert_allclose(eigenvariates, np.transpose(expected), atol=1e-4)


def test_the_real_ptseries_comes_from_its_dtseries(data, monkeypatch):
    monkeypatch.setattr("neurotrait.fmri.preparing.confounds.MIN_VOLUMES", 2)  # these are two maps
    monkeypatch.setattr("neurotrait.fmri.preparing.confounds._LEAST_FREEDOM", 1)
    stem = data / "imaging/images/cifti/Conte69.MyelinAndCorrThickness.32k_fs_LR"
    parcelled = stem.with_name(f"{stem.name}.ptseries.nii")
    atlas = load_atlases([str(parcelled)], [], space="fsLR", overlap="first", notes=Notes())
    settings = extract.Extraction(atlas, Denoising(), "mean", 0.5)
    result = extract.extract(Run(stem.with_name(f"{stem.name}.dtseries.nii")), settings)
    expected = arrays.read_array(parcelled).arrays["values"]
    assert expected.shape == (2, 54)
    np.testing.assert_allclose(result.arrays["values"], expected, rtol=1e-5)


def test_default_regresses_white_matter_and_csf_from_the_table(scan, tmp_path):
    scan.write()
    cohort = prepare_one(tmp_path, atlas=scan.atlas)
    np.testing.assert_allclose(
        series_of(cohort), scan.expected(scan.table[["white_matter", "csf"]]), atol=1e-4
    )


def test_fmriprep_default_with_flagged_and_censored_volumes(scan, tmp_path):
    table = scan.table
    table["cosine00"] = np.cos(np.linspace(0, np.pi, 120))
    table["non_steady_state_outlier00"] = np.eye(120)[0]
    table["non_steady_state_outlier01"] = np.eye(120)[1]
    table["framewise_displacement"] = [np.nan, 5, *np.resize([0.1, 0.3], 118)]
    table.loc[50, "framewise_displacement"] = 0.9
    scan.data[..., :2] *= 3
    scan.write("sub-1_space-MNI152NLin6Asym_desc-preproc_bold.nii.gz")
    cohort = prepare_one(tmp_path, atlas=scan.atlas, censor=0.5)
    motion = table.iloc[:, :6]
    regressors = np.hstack(
        [motion, motion.diff().fillna(0), table[["white_matter", "csf", "cosine00"]]]
    )
    keep = ~np.isin(np.arange(120), [0, 1, 50])
    np.testing.assert_allclose(series_of(cohort), scan.expected(regressors, keep), atol=1e-4)
    person = cohort.participants.iloc[0]
    assert float(person["mean_fd"]) == pytest.approx(0.2 + 0.8 / 118)
    assert (person["n_volumes"], person["coverage"]) == (117, 1)
    with pytest.raises(InputError, match="moved 0.207 mm"):
        prepare_one(tmp_path, atlas=scan.atlas, max_fd=0.2)


@pytest.mark.parametrize("band", [(0.01, 0.08), (0.01, 0.24)])
def test_band_filters_signal_and_confounds_alike(scan, tmp_path, band):
    def filtered(values):
        hertz = np.arange(120) / (2 * 120 * scans.TR)
        inside = (hertz >= band[0]) & (hertz <= band[1])
        return idct(np.where(inside, dct(np.asarray(values), axis=-1), 0), axis=-1)

    scan.write()
    cohort = prepare_one(tmp_path, atlas=scan.atlas, band=band, confounds="CSF,trans_*")
    scan.data = filtered(scan.data)
    regressors = filtered(scan.table[["csf", "trans_x", "trans_y", "trans_z"]].T).T
    np.testing.assert_allclose(series_of(cohort), scan.expected(regressors), atol=1e-4)


def test_tissue_signals_come_from_masks_or_the_template(scan, tmp_path):
    rng = default_rng(0)
    regressors = []
    for name in ("white_matter", "csf"):
        in_template = tissue.tissue_mask(name, None, scan.labels.shape, scan.affine)
        mask = in_template & (scan.labels == 0)
        scan.data[mask] = 500 + rng.standard_normal((mask.sum(), 120))
        regressors.append(scan.data[mask].mean(0))
        nib.Nifti1Image(mask.astype(np.uint8), scan.affine).to_filename(tmp_path / f"{name}.nii")
    scan.write(with_table=False)
    expected = scan.expected(np.transpose(regressors))

    cohort = prepare_one(tmp_path, atlas=scan.atlas)
    np.testing.assert_allclose(series_of(cohort), expected, atol=1e-3)
    assert any("template" in note for note in cohort.summary["notes"])

    cohort = prepare_one(
        tmp_path,
        atlas=scan.atlas,
        wm_mask=tmp_path / "white_matter.nii",
        csf_mask=tmp_path / "csf.nii",
    )
    np.testing.assert_allclose(series_of(cohort), expected, atol=1e-3)
    assert not any("template" in note for note in cohort.summary["notes"])


def test_a_tissue_without_signal_is_not_said_to_be_removed(scan, tmp_path):
    scan.write(with_table=False)  # nothing varies outside the parcels
    cohort = prepare_one(tmp_path, atlas=scan.atlas)
    assert cohort.summary["confounds"] == []
    assert "We regressed out" not in report_of(cohort)
    with pytest.raises(InputError, match="no signal in white matter"):
        prepare_one(tmp_path, atlas=scan.atlas, confounds="wm-csf")
    # Beside a run that was denoised, it would differ for that reason alone.
    scan.write("sub-1_run-2.nii", with_table=False)
    scan.table.to_csv(tmp_path / "raw/sub-1_run-2_confounds.csv", index=False)
    cohort = prepare_one(tmp_path, atlas=scan.atlas, select="file=all")
    assert cohort.summary["confounds"] == ["wm-csf"]
    assert cohort.table("files")["file"].tolist() == ["sub-1_run-2.nii"]


def test_template_masks_avoid_real_parcels(data):
    atlas = nib.load(next(data.glob("imaging/atlases/tian/*NLin6Asym_2mm.nii.gz")))
    for name, least in (("white_matter", 5000), ("csf", 500)):
        mask = tissue.tissue_mask(name, None, atlas.shape, atlas.affine)
        assert mask.sum() > least
        assert (atlas.get_fdata()[mask] > 0).mean() < 0.05


def test_lost_and_barely_covered_parcels_shift_no_other(scan, tmp_path):
    fine = scan.labels.repeat(3, 0).repeat(3, 1).repeat(3, 2) * 10
    fine[0, 0, 0] = 35  # one voxel, between the scan's
    affine = scan.affine @ nib.affines.from_matvec(np.eye(3) / 3, [-1 / 3] * 3)
    nib.Nifti1Image(fine, affine).to_filename(scan.atlas)
    expected = scan.expected(np.empty((120, 0)))
    voxels = np.argwhere(scan.labels == 7)
    all_but_a_tenth = voxels[len(voxels) // 10 :]
    scan.data[tuple(all_but_a_tenth.T)] = 0
    scan.write()
    cohort = prepare_one(tmp_path, atlas=scan.atlas, confounds="none")
    assert cohort.table("dead_parcels")["parcel"].tolist() == [35, 70]
    assert cohort.parcels.set_index("parcel")["coverage"][70] == pytest.approx(0.1, abs=0.01)
    np.testing.assert_allclose(
        np.delete(series_of(cohort), [3, 7], 1), np.delete(expected, 6, 1), atol=1e-4
    )


@pytest.mark.parametrize(
    ("move", "message"),
    [
        (nib.affines.from_matvec(np.eye(3), [100, 120, 70]), "covers .* of the atlas"),
        (nib.affines.from_matvec(nib.eulerangles.euler2mat(x=0.2)), "tilted by 11.5 degrees"),
        (nib.affines.from_matvec(np.eye(3), [0, 25, 30]), "falls on the brain"),
    ],
)
def test_a_scan_in_another_space_is_refused(scan, tmp_path, move, message):
    scan.data += np.abs(default_rng(0).normal(0, 10, scan.data.shape))
    scan.affine = move @ scan.affine
    scan.write()
    with pytest.raises(InputError, match=f"not in the atlas's space.*{message}"):
        prepare_one(tmp_path, atlas=scan.atlas)


def test_a_real_slab_is_refused(data, tmp_path):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/sub-1.nii").symlink_to(data / "imaging/images/bold/functional.nii")
    with pytest.raises(InputError, match="only part of the brain"):
        prepare_one(tmp_path)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda table: table.iloc[1:], {}, "120 volumes, but sub-1_confounds.tsv has 119 rows"),
        (
            lambda table: table.assign(csf=table["csf"].mask(table.index == 6)),
            {},
            "csf has no number in row 7",
        ),
        (lambda table: table, {"confounds": "global_signal"}, "global_signal is not in"),
        (lambda table: table[["csf", "white_matter"]], {"censor": 0.5}, "no record of head motion"),
        (lambda table: table, {"drop_volumes": 110}, "10 usable volumes"),
        (lambda table: table, {"band": (0.01, 0.02), "confounds": "motion"}, "degrees of freedom"),
    ],
)
def test_bad_confounds(scan, tmp_path, change, options, message):
    scan.table = change(scan.table)
    scan.write()
    with pytest.raises(InputError, match=message):
        prepare_one(tmp_path, atlas=scan.atlas, **options)


def test_damaged_scans_are_listed_and_only_changed_ones_are_redone(scan, tmp_path, monkeypatch):
    for person in "1234":
        scan.data = scan.data[..., default_rng(0).permutation(120)] * np.linspace(1, 1.05, 120)
        scan.write(f"sub-{person}_bold.nii.gz")
    raw = scan.raw
    scan.table.to_csv(raw / "sub-2_confounds.tsv", sep="\t", index=False)
    (raw / "sub-3_bold.nii.gz").write_bytes((raw / "sub-3_bold.nii.gz").read_bytes()[:-5000])
    (raw / "sub-4_bold.nii.gz").write_bytes(b"not an image")
    extracted = []

    def extract_and_record(run, settings):
        extracted.append(run.path.name)
        return extract.extract(run, settings)

    monkeypatch.setattr("neurotrait.fmri.preparing.scans.extract", extract_and_record)
    prepare(tmp_path, list("1234"), atlas=scan.atlas, jobs=1)
    assert len(extracted) == 4

    extracted.clear()
    scan.table[::-1].to_csv(raw / "sub-1_confounds.tsv", sep="\t", index=False)
    cohort = prepare(tmp_path, list("1234"), atlas=scan.atlas, jobs=1, overwrite=False)
    assert extracted == ["sub-1_bold.nii.gz"]
    assert cohort.excluded["reason"].str.contains("damaged").tolist() == [True, True]
    assert "sub-3_bold.nii.gz" in report_of(cohort)
