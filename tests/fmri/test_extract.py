"""From scans to parcel signals, against a plain SVD, least squares and nilearn."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn import image as nilearn_image
from nilearn.maskers import NiftiLabelsMasker

from neurotrait import InputError, fmri
from neurotrait.fmri.atlas.loading import load_atlases
from neurotrait.fmri.preparing import extract, signals, tissue
from neurotrait.fmri.preparing.confounds import Denoising
from neurotrait.fmri.reading import arrays
from neurotrait.fmri.reading.sources import Run
from neurotrait.notes import Notes
from neurotrait.simulation import scans

pytestmark = pytest.mark.usefixtures("no_figures")

rng_of = np.random.default_rng


def svd_eigenvariate(values):
    u, s, vt = np.linalg.svd(values, full_matrices=False)
    return np.sign(vt[0].sum()) * u[:, 0] * s[0] / np.sqrt(values.shape[1])


def residuals(values, regressors):
    design = np.column_stack([np.ones(len(values)), regressors])
    return values - design @ np.linalg.lstsq(design, values)[0]


def prepare(folder, **options):
    (folder / "people.tsv").write_text("participant_id\nsub-1\n")
    options = {"save_timeseries": True, "overwrite": True} | options
    return fmri.prepare(
        folder / "raw", participants=folder / "people.tsv", out=folder / "out", **options
    )


def series_of(cohort):
    return cohort.table("timeseries/sub-1").to_numpy()


@pytest.fixture(scope="module")
def small_atlas():
    return scans.template_atlas(12, step=5)


@pytest.fixture
def scan(tmp_path, small_atlas):
    """One simulated run and its atlas; `write` saves it, perhaps changed."""

    class Scan:
        atlas = tmp_path / "atlas.nii.gz"
        labels = np.asarray(small_atlas.dataobj)
        truth = rng_of(0).standard_normal((120, 12))
        image, table = scans.bold(small_atlas, truth, rng_of(1))
        data = image.get_fdata()

        def write(self, name="sub-1_bold.nii.gz", affine=small_atlas.affine, table=True):
            nib.Nifti1Image(self.data, affine, self.image.header, dtype=np.float32).to_filename(
                tmp_path / "raw" / name
            )
            if table:
                self.table.to_csv(
                    tmp_path / "raw/sub-1_confounds.tsv", sep="\t", index=False, na_rep="n/a"
                )

        def expected(self, regressors, keep=slice(None)):
            parcels = (self.data[self.labels == label].T[keep] for label in range(1, 13))
            return np.transpose(
                [svd_eigenvariate(residuals(own, np.asarray(regressors)[keep])) for own in parcels]
            )

    (tmp_path / "raw").mkdir()
    small_atlas.to_filename(Scan.atlas)
    return Scan()


@pytest.mark.parametrize("shape", [(300, 1), (300, 60), (300, 250), (150, 700), (40, 300)])
@pytest.mark.parametrize("shared", [0, 0.5])
def test_eigenvariate_equals_a_plain_svd(shape, shared):
    values = rng_of(0).standard_normal(shape) + shared * rng_of(1).standard_normal((shape[0], 1))
    np.testing.assert_allclose(signals.eigenvariate(values), svd_eigenvariate(values), atol=1e-7)


def test_identical_voxels_return_their_own_series():
    series = rng_of(0).standard_normal(200)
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
    image, _ = scans.bold(atlas, rng_of(0).standard_normal((24, len(present))), rng_of(1))
    image.header.set_slope_inter(0.5, 3)
    (tmp_path / "raw").mkdir()
    image.to_filename(tmp_path / "raw/sub-1.nii.gz")
    image = nib.load(tmp_path / "raw/sub-1.nii.gz")

    means = series_of(prepare(tmp_path, atlas=path, confounds="none", summary="mean"))
    expected = NiftiLabelsMasker(path, standardize=None).fit_transform(image)
    np.testing.assert_allclose(means, expected, rtol=1e-5)
    values = image.get_fdata()[labels > 0]
    parcels = (values[labels[labels > 0] == label].T for label in present)
    expected = np.transpose([svd_eigenvariate(own - own.mean(0)) for own in parcels])
    np.testing.assert_allclose(
        series_of(prepare(tmp_path, atlas=path, confounds="none")), expected, atol=1e-4
    )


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
    cohort = prepare(tmp_path, atlas=scan.atlas)
    np.testing.assert_allclose(
        series_of(cohort), scan.expected(scan.table[["white_matter", "csf"]]), atol=1e-4
    )


def test_fmriprep_default_with_flagged_and_censored_volumes(scan, tmp_path):
    table = scan.table
    table["cosine00"] = np.cos(np.linspace(0, np.pi, 120))
    table["non_steady_state_outlier00"], table["non_steady_state_outlier01"] = np.eye(120)[:2]
    table["framewise_displacement"] = [np.nan, 5, *np.resize([0.1, 0.3], 118)]
    table.loc[50, "framewise_displacement"] = 0.9
    scan.data[..., :2] *= 3
    scan.write("sub-1_space-MNI152NLin6Asym_desc-preproc_bold.nii.gz")
    cohort = prepare(tmp_path, atlas=scan.atlas, censor=0.5)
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
        prepare(tmp_path, atlas=scan.atlas, max_fd=0.2)


@pytest.mark.parametrize("band", [(0.01, 0.08), (0.01, 0.24)])
def test_band_filters_signal_and_confounds_alike(scan, tmp_path, band):
    from scipy.fft import dct, idct

    def filtered(values):
        hertz = np.arange(120) / (2 * 120 * scans.TR)
        inside = (hertz >= band[0]) & (hertz <= band[1])
        return idct(dct(np.asarray(values), axis=-1) * inside, axis=-1)

    scan.write()
    cohort = prepare(tmp_path, atlas=scan.atlas, band=band, confounds="CSF,trans_*")
    scan.data = filtered(scan.data)
    regressors = filtered(scan.table[["csf", "trans_x", "trans_y", "trans_z"]].T).T
    np.testing.assert_allclose(series_of(cohort), scan.expected(regressors), atol=1e-4)


def test_tissue_signals_come_from_masks_or_the_template(scan, tmp_path, small_atlas):
    regressors, options = [], {}
    for seed, (name, option) in enumerate([("white_matter", "wm_mask"), ("csf", "csf_mask")]):
        mask = tissue.tissue_mask(name, None, scan.labels.shape, small_atlas.affine) & (
            scan.labels == 0
        )
        scan.data[mask] = 500 + rng_of(seed).standard_normal((mask.sum(), 120))
        regressors.append(scan.data[mask].mean(0))
        options[option] = tmp_path / f"{name}.nii"
        nib.Nifti1Image(mask.astype(np.uint8), small_atlas.affine).to_filename(options[option])
    scan.write(table=False)
    expected = scan.expected(np.transpose(regressors))
    for given in ({}, options):
        cohort = prepare(tmp_path, atlas=scan.atlas, **given)
        np.testing.assert_allclose(series_of(cohort), expected, atol=1e-3)
        assert any("template" in note for note in cohort.summary["notes"]) == (not given)


def test_a_tissue_without_signal_is_not_said_to_be_removed(scan, tmp_path):
    scan.write(table=False)  # nothing varies outside the parcels
    cohort = prepare(tmp_path, atlas=scan.atlas)
    assert cohort.summary["confounds"] == []
    assert "We regressed out" not in cohort.report.read_text("utf-8")
    with pytest.raises(InputError, match="no signal in white matter"):
        prepare(tmp_path, atlas=scan.atlas, confounds="wm-csf")
    # Beside a run that was denoised, it would differ for that reason alone.
    scan.write("sub-1_run-2.nii", table=False)
    scan.table.to_csv(tmp_path / "raw/sub-1_run-2_confounds.csv", index=False)
    cohort = prepare(tmp_path, atlas=scan.atlas, select="file=all")
    assert cohort.summary["confounds"] == ["wm-csf"]
    assert cohort.table("files")["file"].tolist() == ["sub-1_run-2.nii"]


def test_template_masks_avoid_real_parcels(data):
    atlas = nib.load(next(data.glob("imaging/atlases/tian/*NLin6Asym_2mm.nii.gz")))
    for name, least in (("white_matter", 5000), ("csf", 500)):
        mask = tissue.tissue_mask(name, None, atlas.shape, atlas.affine)
        assert mask.sum() > least
        assert (atlas.get_fdata()[mask] > 0).mean() < 0.05


def test_lost_and_barely_covered_parcels_shift_no_other(scan, tmp_path, small_atlas):
    fine = scan.labels.repeat(3, 0).repeat(3, 1).repeat(3, 2) * 10
    fine[0, 0, 0] = 35  # one voxel, between the scan's
    affine = small_atlas.affine @ nib.affines.from_matvec(np.eye(3) / 3, [-1 / 3] * 3)
    nib.Nifti1Image(fine, affine).to_filename(scan.atlas)
    expected = scan.expected(np.empty((120, 0)))
    voxels = np.argwhere(scan.labels == 7)
    scan.data[tuple(voxels[len(voxels) // 10 :].T)] = 0
    scan.write()
    cohort = prepare(tmp_path, atlas=scan.atlas, confounds="none")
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
def test_a_scan_in_another_space_is_refused(scan, tmp_path, small_atlas, move, message):
    scan.data += np.abs(rng_of(0).normal(0, 10, scan.data.shape))
    scan.write(affine=move @ small_atlas.affine)
    with pytest.raises(InputError, match=f"not in the atlas's space.*{message}"):
        prepare(tmp_path, atlas=scan.atlas)


def test_a_real_slab_is_refused(data, tmp_path):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/sub-1.nii").symlink_to(data / "imaging/images/bold/functional.nii")
    with pytest.raises(InputError, match="only part of the brain"):
        prepare(tmp_path)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.iloc[1:], {}, "120 volumes, but sub-1_confounds.tsv has 119 rows"),
        (lambda t: t.assign(csf=t["csf"].mask(t.index == 6)), {}, "csf has no number in row 7"),
        (lambda t: t, {"confounds": "global_signal"}, "global_signal is not in"),
        (lambda t: t[["csf", "white_matter"]], {"censor": 0.5}, "no record of head motion"),
        (lambda t: t, {"drop_volumes": 110}, "10 usable volumes"),
        (lambda t: t, {"band": (0.01, 0.02), "confounds": "motion"}, "degrees of freedom"),
    ],
)
def test_bad_confounds(scan, tmp_path, change, options, message):
    scan.table = change(scan.table)
    scan.write()
    with pytest.raises(InputError, match=message):
        prepare(tmp_path, atlas=scan.atlas, **options)


def test_damaged_scans_are_listed_and_only_changed_ones_are_redone(scan, tmp_path, monkeypatch):
    for person in "1234":
        scan.data = scan.data[..., rng_of(0).permutation(120)] * np.linspace(1, 1.05, 120)
        scan.write(f"sub-{person}_bold.nii.gz")
    raw = tmp_path / "raw"
    scan.table.to_csv(raw / "sub-2_confounds.tsv", sep="\t", index=False)
    (raw / "sub-3_bold.nii.gz").write_bytes((raw / "sub-3_bold.nii.gz").read_bytes()[:-5000])
    (raw / "sub-4_bold.nii.gz").write_bytes(b"not an image")
    pd.DataFrame({"participant_id": list("1234")}).to_csv(tmp_path / "p.csv", index=False)
    calls = []
    monkeypatch.setattr(
        "neurotrait.fmri.preparing.cohort.extract",
        lambda *a: calls.append(a) or extract.extract(*a),
    )
    for expected in (4, 5):
        cohort = fmri.prepare(
            raw, participants=tmp_path / "p.csv", out=tmp_path / "c", atlas=scan.atlas, jobs=1
        )
        assert len(calls) == expected
        scan.table[::-1].to_csv(raw / "sub-1_confounds.tsv", sep="\t", index=False)
    assert cohort.excluded["reason"].str.contains("damaged").tolist() == [True, True]
    assert "sub-3_bold.nii.gz" in cohort.report.read_text("utf-8")
