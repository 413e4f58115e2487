"""Folders as fMRIPrep, SPM, XCP-D, HALFpipe and giga_connectome write them."""

import errno
import json
import shutil

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng
from preparing_helpers import connectomes_of, fisher_z, prepare, report_of
from scipy import io

from neurotrait import InputError, fmri
from neurotrait.fmri import images
from neurotrait.fmri.preparing import confounds
from neurotrait.fmri.reading.sources import Run
from neurotrait.simulation import scans

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    path = tmp_path_factory.mktemp("atlas") / "atlas.nii.gz"
    scans.template_atlas(12, step=5).to_filename(path)
    return path


def lay_out(root, listing):
    """Create every listed file, empty, so that reading a wrong one fails."""
    paths = [root / line for line in listing.read_text().split()]
    files = [path for path in paths if "." in path.name]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text('{"RepetitionTime": 2}' if file.suffix == ".json" else "")
    return files


def write_bold(path, atlas, n_volumes, seed):
    series = default_rng(seed).standard_normal((n_volumes, 12))
    image, _ = scans.bold(nib.load(atlas), series, default_rng(seed))
    image.to_filename(path)


def write_dense(path, dlabel, n_volumes, seed):
    """Write a dtseries on the dlabel's grayordinates, in reverse order; return its parcel means."""
    image = nib.load(dlabel)
    labels = image.get_fdata()[0].astype(int)[::-1]
    brain = image.header.get_axis(1)[::-1]
    values = default_rng(seed).standard_normal((n_volumes, len(labels)), np.float32) + 100
    nib.Cifti2Image(values, (nib.cifti2.SeriesAxis(0, 2, n_volumes), brain)).to_filename(path)
    means = pd.DataFrame(values.T.astype(float)).groupby(labels).mean()
    return means.drop(0, errors="ignore").to_numpy().T


@pytest.fixture
def real(data):
    return data / "imaging/images"


@pytest.fixture
def dlabel(data):
    return next(data.glob("imaging/atlases/tian/*.dlabel.nii"))


def fill_fmriprep(files, atlas, table, people):
    """Give these people's scans, masks and tables of confounds some content."""
    n_volumes = len(pd.read_csv(table, sep="\t"))
    files_of_people = [file for file in files if file.name.startswith(people)]
    for seed, file in enumerate(files_of_people):
        if file.name.endswith("confounds_timeseries.tsv"):
            shutil.copy(table, file)
        elif file.name.endswith("2009cAsym_res-2_desc-preproc_bold.nii.gz"):
            write_bold(file, atlas, n_volumes, seed)
        elif file.name.endswith("2009cAsym_res-2_desc-brain_mask.nii.gz"):
            shutil.copy(atlas, file)


@pytest.mark.parametrize(
    ("table", "usable"), [("sub-0001*", 200), ("test_*", 29), ("test-v21*", 27)]
)
def test_fmriprep_tree_with_several_runs(real, tmp_path, atlas, table, usable):
    files = lay_out(tmp_path / "raw", real / "listings/ds000001-fmriprep_files.txt")
    table = next(real.glob(f"confounds/{table}.tsv"))
    fill_fmriprep(files, atlas, table, ("sub-10", "sub-11"))
    cohort = prepare(tmp_path, ["10", "11"], atlas=atlas)
    assert cohort.participants["n_volumes"].tolist() == [3 * usable] * 2
    displacement = pd.read_csv(table, sep="\t")["framewise_displacement"][-usable:]
    assert float(cohort.participants["mean_fd"][0]) == pytest.approx(displacement.mean())
    averaged = connectomes_of(cohort)
    runs = [
        connectomes_of(prepare(tmp_path, ["10", "11"], atlas=atlas, run=run))
        for run in ("1", "02", "run-3")
    ]
    np.testing.assert_allclose(averaged, np.mean(runs, axis=0), atol=1e-6)


def test_fmriprep_tree_with_many_spaces(real, tmp_path, atlas, dlabel):
    files = lay_out(tmp_path / "raw", real / "listings/ds000228-fmriprep_files.txt")
    fill_fmriprep(
        files, atlas, real / "confounds/test_desc-confounds_regressors.tsv", "sub-pixar001"
    )
    dense = next(file for file in files if file.name.endswith("dtseries.nii"))
    means = write_dense(dense, dlabel, 30, 0)
    ids = ["sub-pixar001"]
    cohort = prepare(tmp_path, ids, atlas=atlas)
    assert cohort.table("files")["file"].item().endswith("2009cAsym_res-2_desc-preproc_bold.nii.gz")
    assert len(cohort.excluded) == 154
    cohort = prepare(tmp_path, ids, space="fsLR", summary="mean", confounds="none")
    np.testing.assert_allclose(connectomes_of(cohort)[0], fisher_z(means[1:]), atol=1e-5)
    with pytest.raises(InputError, match="space='MNI152NLin6Asym' matches no file"):
        prepare(tmp_path, ids, space="MNI152NLin6Asym")
    with pytest.raises(InputError, match="T1w is no standard space"):
        prepare(tmp_path, ids, space="T1w")


def test_old_fmriprep_names_take_csf_from_the_tissue_map(real, tmp_path, atlas):
    folder = tmp_path / "raw/sub-50005"
    space = "space-MNI152NLin2009cAsym"
    for part in ("anat", "func"):
        (folder / part).mkdir(parents=True)
    shutil.copy(real / "confounds/sub-50005_task-rest_bold_confounds.tsv", folder / "func")
    grid = nib.load(atlas)
    image, _ = scans.bold(grid, default_rng(0).standard_normal((152, 12)), default_rng(0))
    csf_map = np.zeros(grid.shape, np.float32)
    csf_map[:2, :2, :2] = 1
    csf_signal = default_rng(1).integers(400, 600, 152)
    image.dataobj[:2, :2, :2] = csf_signal
    image.to_filename(folder / f"func/sub-50005_task-rest_bold_{space}_preproc.nii.gz")
    nib.Nifti1Image(csf_map, grid.affine).to_filename(
        folder / f"anat/sub-50005_T1w_{space}_class-CSF_probtissue.nii.gz"
    )
    cohort = prepare(tmp_path, ["50005"], atlas=atlas, save_timeseries=True)
    series = cohort.table("timeseries/50005")
    table = pd.read_csv(real / "confounds/sub-50005_task-rest_bold_confounds.tsv", sep="\t")
    for regressor in (pd.Series(csf_signal), table["WhiteMatter"], table["RotX"]):
        assert series.corrwith(regressor).abs().max() < 1e-5


def test_displacement_equals_fmripreps(real):
    paths = list(real.glob("confounds/*.tsv"))
    assert paths
    for path in paths:
        table = confounds.read_table(Run(path, confounds=path))
        computed, _ = confounds.motion(
            table.drop(columns="framewise_displacement"), confounds.Denoising()
        )
        # One table has two displacements that disagree with its own motion columns.
        assert (np.abs(computed - table["framewise_displacement"]) > 1e-4).sum() <= 2


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["task-nback_space-MNI", "task-faces_space-MNI"], "faces, nback.*`task`"),
        (["ses-a_task-rest_space-MNI", "ses-b_task-rest_space-MNI"], "ses a, b.*session='all'"),
        (["acq-x_space-MNI", "acq-y_space-MNI"], "select='acq=x'"),
        (["space-MNI152NLin6Asym", "space-MNI152NLin2009cAsym"], "Choose with `space`"),
        (["task-rest", "task-rest_space-T1w"], "no standard space"),
    ],
)
def test_an_unclear_choice_is_asked_for(tmp_path, names, message):
    (tmp_path / "raw").mkdir()
    for name in names:
        (tmp_path / "raw" / f"sub-1_{name}_desc-preproc_bold.nii.gz").touch()
    with pytest.raises(InputError, match=message):
        prepare(tmp_path, ["1"])


def describe(folder, pipeline):
    description = {"Name": "outputs", "GeneratedBy": [{"Name": pipeline}, {"Name": "fMRIPrep"}]}
    (folder / "dataset_description.json").write_text(json.dumps(description))


def write_strategies(folder, template, strategies):
    """Write series under each person's strategies, beside a matrix that must not be read."""
    series_name, matrix_name = template
    expected = {}
    for person, strategies_of_person in strategies.items():
        (folder / f"sub-{person}").mkdir(parents=True)
        for strategy in strategies_of_person:
            series = default_rng([int(person), len(strategy)]).standard_normal((40, 6))
            expected[person, strategy] = fisher_z(series)
            start = f"sub-{person}/sub-{person}_task-rest"
            series_path = folder / f"{start}_{series_name.format(strategy)}.tsv"
            np.savetxt(series_path, series, delimiter="\t")
            (folder / f"{start}_{matrix_name.format(strategy)}.tsv").touch()
    return expected


HALFPIPE = ("feature-{}_atlas-a_timeseries", "feature-{}_atlas-a_desc-covariance_matrix")
GIGA = ("seg-a_desc-{}_timeseries", "seg-a_meas-PearsonCorrelation_desc-{}_relmat")


@pytest.mark.parametrize(("template", "key"), [(HALFPIPE, "feature"), (GIGA, "desc")])
@pytest.mark.parametrize("second", [["gsr", "simple"], ["simple"]])
def test_denoising_strategies_are_never_mixed(tmp_path, template, key, second):
    strategies = {"1": ["gsr"], "2": second, "3": ["simple"]}
    expected = write_strategies(tmp_path / "raw", template, strategies)
    with pytest.raises(InputError, match=f"select='{key}="):
        prepare(tmp_path, list(strategies))
    cohort = prepare(tmp_path, list(strategies), select=f"{key}=simple")
    assert cohort.excluded["participant_id"].tolist() == ["1"]
    np.testing.assert_allclose(
        connectomes_of(cohort),
        [expected["2", "simple"], expected["3", "simple"]],
        atol=1e-6,
    )


@pytest.mark.parametrize(
    ("described", "credited"),
    [(None, "the supplied"), ("fMRIPrep", "the supplied"), ("Halfpipe", "HALFpipe")],
)
def test_parcel_files_are_credited_on_evidence(tmp_path, described, credited):
    write_strategies(tmp_path / "raw", HALFPIPE, {"1": ["gsr"]})
    if described:
        describe(tmp_path / "raw", described)
    page = report_of(prepare(tmp_path, ["1"]))
    assert f"Connectomes came from {credited}" in page
    assert "XCP-D" not in page


def test_two_pipelines_are_not_mixed(tmp_path):
    for person, pipeline in (("1", "xcp_d"), ("2", "giga_connectome")):
        write_strategies(tmp_path / "raw" / pipeline, GIGA, {person: ["gsr"]})
        describe(tmp_path / "raw" / pipeline, pipeline)
    with pytest.raises(InputError, match="output of XCP-D and giga_connectome.*file=all"):
        prepare(tmp_path, ["1", "2"])
    assert prepare(tmp_path, ["1", "2"], select="file=all").summary["pipeline"] == "parcels"
    assert prepare(tmp_path, ["1", "2"], select="file=xcp_d/*").summary["pipeline"] == "XCP-D"


def write_preprocessed(folder, atlas, space, person="1", with_csf=True):
    folder.mkdir(exist_ok=True)
    rng = default_rng(int(person))
    image, signals = scans.bold(nib.load(atlas), rng.standard_normal((40, 12)), rng)
    image.to_filename(folder / f"sub-{person}_space-{space}_desc-preproc_bold.nii")
    if not with_csf:
        signals = signals.drop(columns="csf")
    signals.to_csv(folder / f"sub-{person}_desc-confounds_timeseries.tsv", sep="\t", index=False)


def test_scans_are_credited_on_evidence(tmp_path, atlas, real):
    write_preprocessed(tmp_path / "raw", atlas, "MNI152NLin6Asym")
    assert "fMRIPrep" not in report_of(prepare(tmp_path, ["1"], atlas=atlas))
    describe(tmp_path / "raw", "NiBabies")
    assert prepare(tmp_path, ["1"], atlas=atlas).summary["pipeline"] == "NiBabies"
    shutil.copy(
        real / "listings/ds000228-fmriprep_dataset_description.json",
        tmp_path / "raw/dataset_description.json",
    )
    assert "fMRIPrep output" in report_of(prepare(tmp_path, ["1"], atlas=atlas))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sub-1_space-MNIInfant_cohort-2_desc-preproc_bold.nii", {}),
        ("sub-1_space-MNIInfant+2_desc-preproc_bold.nii", {"atlas": "schaefer100:1-50"}),
        ("sub-1_space-MNIPediatricAsym_desc-preproc_bold.nii", {"atlas": "a_FSLMNI152_2mm.nii"}),
        ("sub-1_space-OASIS30ANTs_desc-preproc_bold.nii", {"space": "OASIS30ANTs"}),
        ("sub-1_space-MNI152NLin6Asym_desc-preproc_bold.nii", {"atlas": "tpl-MNIInfant_dseg.nii"}),
        ("sub-1_space-dhcpAsym_bold.dtseries.nii", {"space": "dhcpAsym"}),
        ("sub-1.nii", {"space": "UNCInfant"}),
    ],
)
def test_an_atlas_of_another_template_is_refused(tmp_path, name, options):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw" / name).touch()
    with pytest.raises(InputError, match="parcels would lie in the wrong places"):
        prepare(tmp_path, ["1"], **options)


def test_an_infant_template_takes_its_own_atlas_but_no_adult_masks(tmp_path, atlas):
    write_preprocessed(tmp_path / "raw", atlas, "MNIInfant_cohort-1")
    warped = shutil.copy(atlas, tmp_path / "a_MNI152_space-MNIInfant.nii.gz")
    assert prepare(tmp_path, ["1"], atlas=warped).summary["space"] == "MNIInfant"
    write_preprocessed(tmp_path / "raw", atlas, "MNIInfant_cohort-2", "2", with_csf=False)
    with pytest.raises(InputError, match="several ages.*select='cohort=1'"):
        prepare(tmp_path, ["1", "2"], atlas=atlas)
    with pytest.raises(InputError, match="csf, and the adult template's masks do not fit"):
        prepare(tmp_path, ["1", "2"], atlas=atlas, select="cohort=2")


def test_a_study_of_infants_is_neither_drawn_nor_decoded_as_adults(tmp_path, atlas):
    ids = list("123456")
    for person in ids:
        write_preprocessed(tmp_path / "raw", atlas, "MNIInfant", person)
    cohort = prepare(tmp_path, ids, atlas=atlas)
    table = {"participant_id": ids, "x": list("ababab")}
    options = {"target": "x", "folds": 3, "permutations": 0, "C": 1, "gamma": "scale", "jobs": 1}
    study = fmri.study(cohort, participants=pd.DataFrame(table), out=tmp_path / "s", **options)
    assert study.has("maps/balanced_accuracy.nii.gz")
    assert "Where in the brain" not in report_of(study)
    with pytest.raises(InputError, match="is in MNIInfant.*decode='none'"):
        fmri.interpret(study)


@pytest.mark.parametrize(
    ("image", "movement", "belongs"),
    [
        ("swarest", "rp_arest", True),
        ("s6wrarest", "rp_arest", True),
        ("dswaurest", "rp_rest", True),
        ("swarest", "rp_task", False),
        ("postrest", "rp_rest", False),
        ("s11", "rp_1", False),
    ],
)
def test_spm_motion_is_found_beside_prefixed_images(tmp_path, atlas, image, movement, belongs):
    folder = tmp_path / "raw/p7"
    folder.mkdir(parents=True)
    write_bold(folder / f"{image}.nii", atlas, 30, 0)
    # Each volume moves 0.1 mm and turns 0.002 radians, which is another 0.1 mm at 50 mm.
    np.savetxt(folder / f"{movement}.txt", np.outer(np.arange(30), [0.1, 0, 0, 0, 0.002, 0]))
    (folder / f"{image}_confounds.tsv").write_text("csf\n" + "\n".join(map(str, range(30))))
    mean_fd = prepare(tmp_path, ["p7"], atlas=atlas, confounds="csf").table("files")["mean_fd"]
    np.testing.assert_allclose(mean_fd, [0.2 if belongs else np.nan])
    if belongs:
        (folder / f"rp_{image[1:]}.txt").touch()
        (folder / f"rp_{image[2:]}.txt").touch()
        with pytest.raises(InputError, match="could go with rp_"):
            prepare(tmp_path, ["p7"], atlas=atlas)


@pytest.mark.parametrize("failure", [MemoryError(), OSError(errno.EIO, "Input/output error")])
def test_a_failing_machine_is_not_blamed_on_the_file(tmp_path, atlas, monkeypatch, failure):
    def fail(path):
        raise failure

    monkeypatch.setattr(nib, "load", fail)
    monkeypatch.setattr(confounds, "read_text", fail)
    with pytest.raises(type(failure)):
        images.read_volume(atlas)
    with pytest.raises(type(failure)):
        confounds.read_table(Run(atlas, confounds=tmp_path / "confounds.tsv"))


@pytest.mark.parametrize(
    ("listing", "task"),
    [("xcpd_ds001419_cifti", "imagery"), ("xcpd_fmriprep_without_freesurfer", None)],
)
def test_xcpd_trees(real, tmp_path, listing, task):
    files = lay_out(tmp_path / "raw", real / f"listings/{listing}_outputs.txt")
    flagged = np.arange(50) % 10 == 0
    motion = pd.DataFrame({"framewise_displacement": np.where(flagged, 1.1, 0.1)})
    outliers = pd.DataFrame({"framewise_displacement": flagged.astype(int)})
    expected = []
    for seed, file in enumerate(files):
        if file.name.endswith("_motion.tsv"):
            motion.to_csv(file, sep="\t", index=False)
        elif file.name.endswith("_outliers.tsv"):
            outliers.to_csv(file, sep="\t", index=False)
        elif file.name.endswith("4S156Parcels_stat-mean_timeseries.tsv") and "_run-" in file.name:
            series = default_rng(seed).standard_normal((50, 156))
            series[:, 9] = np.nan
            table = pd.DataFrame(series, columns=[f"{'LR'[i % 2]}H_Vis_{i}" for i in range(156)])
            table.to_csv(file, sep="\t", index=False, na_rep="n/a")
            if task is None or task in file.name:
                expected.append(fisher_z(series[~flagged]))
    with pytest.raises(InputError, match="4S156Parcels.*`atlas`"):
        prepare(tmp_path, ["01"], task=task)
    cohort = prepare(tmp_path, ["01"], task=task, atlas="4S156Parcels")
    assert (len(expected), len(cohort.excluded)) == (2, 0)
    assert cohort.summary["pipeline"] == "XCP-D"
    np.testing.assert_allclose(connectomes_of(cohort)[0], np.mean(expected, 0), atol=1e-6)
    assert float(cohort.participants["mean_fd"][0]) == pytest.approx(0.1 + 4 / 49)
    cohort = prepare(tmp_path, ["01"], task=task, atlas="4S156Parcels", drop_volumes=2)
    assert cohort.table("files")["n_volumes"].tolist() == [44, 44]


def test_a_real_pconn_and_a_relmat(real, tmp_path):
    (tmp_path / "raw").mkdir()
    source = nib.load(real / "cifti/example.pconn.nii")
    r = source.get_fdata()
    names = source.header.get_axis(0).name
    shutil.copy(real / "cifti/example.pconn.nii", tmp_path / "raw/sub-1_seg-4S_boldmap.pconn.nii")
    relmat = pd.DataFrame(r**3, names, names)
    relmat.to_csv(tmp_path / "raw/sub-2_seg-4S_relmat.tsv", sep="\t", index_label="Node")
    cohort = prepare(tmp_path, ["1", "2"])
    assert cohort.parcels["name"].tolist() == list(names)
    np.fill_diagonal(r, np.nan)
    np.testing.assert_allclose(connectomes_of(cohort), np.arctanh([r, r**3]), atol=1e-5)


def test_matlab_files(tmp_path):
    raw = tmp_path / "raw"
    raw.mkdir()
    series = [default_rng(seed).standard_normal((50 + seed, 8)) for seed in range(3)]
    io.savemat(raw / "s0.mat", {"ts": series[0], "tr": 2.0, "name": "text"})
    with h5py.File(raw / "s1.mat", "w", userblock_size=512) as file:
        file["ts"] = series[1].T
    io.savemat(raw / "s2.mat", {"ts": series[2], "other": np.ones((3, 3))})
    (raw / "s3.mat").write_text(json.dumps("not MATLAB" * 30))
    ids = ["s0", "s1", "s2", "s3"]
    reasons = prepare(tmp_path, ids).excluded["reason"]
    assert "--variable" in reasons[0]
    assert "not a MATLAB file" in reasons[1]
    stored = connectomes_of(prepare(tmp_path, ids, variable="ts"))
    np.testing.assert_allclose(stored, list(map(fisher_z, series)), atol=1e-6)


def test_an_atlas_names_the_parcels_of_time_series(tmp_path, atlas):
    (tmp_path / "raw").mkdir()
    series = default_rng(0).standard_normal((60, 3))
    np.save(tmp_path / "raw/a.npy", series)
    with pytest.raises(InputError, match="have 3 parcels, but the atlas has 12"):
        prepare(tmp_path, ["a"], atlas=atlas)
    (tmp_path / "names.tsv").write_text("label\tname\n9\tx\n2\ty\n5\tz\n")
    cohort = prepare(
        tmp_path, ["a"], atlas=atlas, atlas_names=tmp_path / "names.tsv", drop_volumes=5
    )
    assert cohort.parcels["parcel"].tolist() == [9, 2, 5]
    np.testing.assert_allclose(connectomes_of(cohort)[0], fisher_z(series[5:]), atol=1e-6)


def test_a_header_orders_the_columns_or_contradicts_the_atlas(data, tmp_path):
    (tmp_path / "raw").mkdir()
    series = default_rng(0).standard_normal((60, 100))

    def write_backwards(n_networks):
        path = (
            data
            / f"imaging/atlases/schaefer/Schaefer2018_100Parcels_{n_networks}Networks_order.txt"
        )
        names = pd.read_csv(path, sep="\t", header=None)[1]
        table = pd.DataFrame(series, columns=names)
        table.iloc[:, ::-1].to_csv(tmp_path / "raw/a.csv", index=False)

    write_backwards(17)
    with pytest.raises(InputError, match="parcels that the atlas lacks"):
        prepare(tmp_path, ["a"], atlas="schaefer100")
    write_backwards(7)
    cohort = prepare(tmp_path, ["a"], atlas="schaefer100")
    np.testing.assert_allclose(connectomes_of(cohort)[0], fisher_z(series), atol=1e-6)
