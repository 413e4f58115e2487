"""Folders as fMRIPrep, HCP and XCP-D write them."""

import json
import shutil

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import io

from neurotrait import InputError, fmri
from neurotrait.fmri import confounds
from neurotrait.fmri.sources import Run
from neurotrait.simulation import scans

rng_of = np.random.default_rng


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    path = tmp_path_factory.mktemp("atlas") / "atlas.nii.gz"
    scans.template_atlas(12, step=5).to_filename(path)
    return path


def lay_out(root, listing):
    """Create every listed file, empty, so that reading a wrong one fails."""
    names = [line for line in listing.read_text().split() if "." in line.rpartition("/")[2]]
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text('{"RepetitionTime": 2}' if name.endswith(".json") else "")
    return [root / name for name in names]


def prepare(folder, ids, **options):
    (folder / "people.tsv").write_text("\n".join(["participant_id", *ids]))
    return fmri.prepare(
        folder / "raw",
        participants=folder / "people.tsv",
        out=folder / "out",
        overwrite=True,
        **options,
    )


def write_bold(path, atlas, n_volumes, seed):
    series = rng_of(seed).standard_normal((n_volumes, 12))
    scans.bold(nib.load(atlas), series, rng_of(seed))[0].to_filename(path)


def write_dense(path, dlabel, n_volumes, seed):
    """Write a dtseries on the dlabel's grayordinates, in reverse order; return its parcel means."""
    image = nib.load(dlabel)
    labels, axis = image.get_fdata()[0].astype(int)[::-1], image.header.get_axis(1)[::-1]
    values = rng_of(seed).standard_normal((n_volumes, len(labels)), np.float32) + 100
    nib.Cifti2Image(values, (nib.cifti2.SeriesAxis(0, 2, n_volumes), axis)).to_filename(path)
    return (
        pd.DataFrame(values.T.astype(float))
        .groupby(labels)
        .mean()
        .drop(0, errors="ignore")
        .to_numpy()
        .T
    )


def fisher(series):
    r = np.corrcoef(series.T)
    np.fill_diagonal(r, np.nan)
    return np.arctanh(r)


@pytest.fixture
def real(data):
    return data / "imaging/images"


@pytest.fixture
def dlabel(data):
    return next(data.glob("imaging/atlases/tian/*.dlabel.nii"))


def fill_fmriprep(files, atlas, table, people):
    n_volumes = len(pd.read_csv(table, sep="\t"))
    for seed, file in enumerate(f for f in files if f.name.startswith(people)):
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
    assert cohort.participants["n_volumes"].tolist() == [str(3 * usable)] * 2
    displacement = pd.read_csv(table, sep="\t")["framewise_displacement"][-usable:]
    assert float(cohort.participants["mean_fd"][0]) == pytest.approx(displacement.mean())
    averaged = np.array(cohort.array("connectomes"))
    runs = [
        np.array(prepare(tmp_path, ["10", "11"], atlas=atlas, run=run).array("connectomes"))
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
    np.testing.assert_allclose(cohort.array("connectomes")[:, 0], fisher(means[1:]), atol=1e-5)
    with pytest.raises(InputError, match="--space MNI152NLin6Asym matches no file"):
        prepare(tmp_path, ids, space="MNI152NLin6Asym")
    with pytest.raises(InputError, match="T1w is no standard space"):
        prepare(tmp_path, ids, space="T1w")


def test_old_fmriprep_names_take_csf_from_the_tissue_map(real, tmp_path, atlas):
    folder, space = tmp_path / "raw/sub-50005", "space-MNI152NLin2009cAsym"
    for part in ("anat", "func"):
        (folder / part).mkdir(parents=True)
    shutil.copy(real / "confounds/sub-50005_task-rest_bold_confounds.tsv", folder / "func")
    grid = nib.load(atlas)
    image, _ = scans.bold(grid, rng_of(0).standard_normal((152, 12)), rng_of(0))
    csf, fluid = np.zeros(grid.shape, np.float32), rng_of(1).integers(400, 600, 152)
    csf[:2, :2, :2], image.dataobj[:2, :2, :2] = 1, fluid
    image.to_filename(folder / f"func/sub-50005_task-rest_bold_{space}_preproc.nii.gz")
    nib.Nifti1Image(csf, grid.affine).to_filename(
        folder / f"anat/sub-50005_T1w_{space}_class-CSF_probtissue.nii.gz"
    )
    series = prepare(tmp_path, ["50005"], atlas=atlas, save_timeseries=True).table(
        "timeseries/50005"
    )
    table = pd.read_csv(real / "confounds/sub-50005_task-rest_bold_confounds.tsv", sep="\t")
    for regressor in (pd.Series(fluid), table["WhiteMatter"], table["RotX"]):
        assert series.corrwith(regressor).abs().max() < 1e-5


def test_displacement_equals_fmripreps(real):
    for path in real.glob("confounds/*.tsv"):
        table = confounds.read_table(Run(path, confounds=path))
        ours, _ = confounds.motion(
            table.drop(columns="framewise_displacement"), confounds.Denoising()
        )
        # One table has two displacements that disagree with its own motion columns.
        assert (np.abs(ours - table["framewise_displacement"]) > 1e-4).sum() <= 2


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["task-nback_space-MNI", "task-faces_space-MNI"], "faces, nback.*--task"),
        (["ses-a_task-rest_space-MNI", "ses-b_task-rest_space-MNI"], "--session a.*--session all"),
        (["acq-x_space-MNI", "acq-y_space-MNI"], "--select acq=x"),
        (["space-MNI152NLin6Asym", "space-MNI152NLin2009cAsym"], "--space"),
        (["task-rest", "task-rest_space-T1w"], "no standard space"),
    ],
)
def test_an_unclear_choice_is_asked_for(tmp_path, names, message):
    (tmp_path / "raw").mkdir()
    for name in names:
        (tmp_path / "raw" / f"sub-1_{name}_desc-preproc_bold.nii.gz").touch()
    with pytest.raises(InputError, match=message):
        prepare(tmp_path, ["1"])


def test_hcp(tmp_path, atlas, dlabel):
    motion, tissue = rng_of(0).normal(0, 0.05, (30, 12)), rng_of(1).normal(900, 5, (2, 30))
    expected = []
    for seed, run in enumerate(["rfMRI_REST1_LR", "rfMRI_REST2_RL"]):
        folder = tmp_path / "raw/100307/MNINonLinear/Results" / run
        folder.mkdir(parents=True)
        write_bold(folder / f"{run}_hp2000_clean.nii.gz", atlas, 30, seed)
        means = write_dense(
            folder / f"{run}_Atlas_MSMAll_hp2000_clean.dtseries.nii", dlabel, 30, seed
        )
        design = np.column_stack([np.ones(30), *tissue])
        expected.append(fisher(means - design @ np.linalg.lstsq(design, means)[0]))
        for other in (".nii.gz", "_Atlas.dtseries.nii", "_Atlas_hp2000_clean.dtseries.nii"):
            (folder / f"{run}{other}").touch()
        np.savetxt(folder / "Movement_Regressors.txt", motion, "%11.6f")
        np.savetxt(folder / f"{run}_WM.txt", tissue[0])
        np.savetxt(folder / f"{run}_CSF.txt", tissue[1])
    (tmp_path / "open.csv").write_text("Subject,Release,Gender,Age\n100307,Q1,F,26-30\n")
    (tmp_path / "restricted.csv").write_text(
        "Subject,Age_in_Yrs,Family_ID\n100408,33,b\n100307,27,a\n"
    )
    tables = [tmp_path / "open.csv", tmp_path / "restricted.csv"]

    person = fmri.prepare(
        tmp_path / "raw", participants=tables, out=tmp_path / "a", atlas=atlas
    ).participants.iloc[0]
    assert person[["Gender", "Family_ID", "n_volumes"]].tolist() == ["female", "a", "60"]
    steps = np.abs(np.diff(motion, axis=0))
    displacement = steps[:, :3].sum(1) + 50 * np.pi / 180 * steps[:, 3:6].sum(1)
    assert float(person["mean_fd"]) == pytest.approx(displacement.mean(), abs=1e-5)
    cohort = fmri.prepare(
        tmp_path / "raw", participants=tables, out=tmp_path / "b", atlas=dlabel, summary="mean"
    )
    np.testing.assert_allclose(cohort.array("connectomes")[:, 0], np.mean(expected, 0), atol=1e-5)


@pytest.mark.parametrize(
    ("listing", "task"),
    [("xcpd_ds001419_cifti", "imagery"), ("xcpd_fmriprep_without_freesurfer", None)],
)
def test_xcpd_trees(real, tmp_path, listing, task):
    files = lay_out(tmp_path / "raw", real / f"listings/{listing}_outputs.txt")
    expected, flagged = [], np.arange(50) % 10 == 0
    for seed, file in enumerate(files):
        if file.name.endswith("_motion.tsv"):
            pd.DataFrame({"framewise_displacement": 0.1 + flagged}).to_csv(
                file, sep="\t", index=False
            )
        elif file.name.endswith("_outliers.tsv"):
            pd.DataFrame({"framewise_displacement": 1 * flagged}).to_csv(
                file, sep="\t", index=False
            )
        elif file.name.endswith("4S156Parcels_stat-mean_timeseries.tsv") and "_run-" in file.name:
            series = rng_of(seed).standard_normal((50, 156))
            series[:, 9] = np.nan
            table = pd.DataFrame(series, columns=[f"{'LR'[i % 2]}H_Vis_{i}" for i in range(156)])
            table.to_csv(file, sep="\t", index=False, na_rep="n/a")
            expected += [fisher(series[~flagged])] if (task or "") in file.name else []
    with pytest.raises(InputError, match="4S156Parcels.*--atlas"):
        prepare(tmp_path, ["01"], task=task)
    cohort = prepare(tmp_path, ["01"], task=task, atlas="4S156Parcels")
    assert (len(expected), len(cohort.excluded)) == (2, 0)
    np.testing.assert_allclose(cohort.array("connectomes")[:, 0], np.mean(expected, 0), atol=1e-6)
    assert float(cohort.participants["mean_fd"][0]) == pytest.approx(0.1 + 4 / 49)
    cohort = prepare(tmp_path, ["01"], task=task, atlas="4S156Parcels", drop_volumes=2)
    assert cohort.table("files")["n_volumes"].tolist() == [44, 44]


def test_a_real_pconn_and_a_relmat(real, tmp_path):
    (tmp_path / "raw").mkdir()
    source = nib.load(real / "cifti/example.pconn.nii")
    r, names = source.get_fdata(), source.header.get_axis(0).name
    shutil.copy(real / "cifti/example.pconn.nii", tmp_path / "raw/sub-1_seg-4S_boldmap.pconn.nii")
    relmat = pd.DataFrame(r**3, names, names)
    relmat.to_csv(tmp_path / "raw/sub-2_seg-4S_relmat.tsv", sep="\t", index_label="Node")
    cohort = prepare(tmp_path, ["1", "2"])
    assert cohort.parcels["name"].tolist() == list(names)
    np.fill_diagonal(r, np.nan)
    np.testing.assert_allclose(
        cohort.array("connectomes").swapaxes(0, 1), np.arctanh([r, r**3]), atol=1e-5
    )


def test_matlab_files(tmp_path):
    raw = tmp_path / "raw"
    raw.mkdir()
    series = [rng_of(seed).standard_normal((50 + seed, 8)) for seed in range(3)]
    io.savemat(raw / "s0.mat", {"ts": series[0], "tr": 2.0, "name": "text"})
    with h5py.File(raw / "s1.mat", "w", userblock_size=512) as file:
        file["ts"] = series[1].T
    io.savemat(raw / "s2.mat", {"ts": series[2], "other": np.ones((3, 3))})
    (raw / "s3.mat").write_text(json.dumps("not MATLAB" * 30))
    ids = ["s0", "s1", "s2", "s3"]
    reasons = prepare(tmp_path, ids).excluded["reason"]
    assert "--variable" in reasons[0]
    assert "not a MATLAB file" in reasons[1]
    stored = prepare(tmp_path, ids, variable="ts").array("connectomes").swapaxes(0, 1)
    np.testing.assert_allclose(stored, list(map(fisher, series)), atol=1e-6)


def test_an_atlas_names_the_parcels_of_time_series(tmp_path, atlas):
    (tmp_path / "raw").mkdir()
    series = rng_of(0).standard_normal((60, 3))
    np.save(tmp_path / "raw/a.npy", series)
    with pytest.raises(InputError, match="have 3 parcels, but the atlas has 12"):
        prepare(tmp_path, ["a"], atlas=atlas)
    (tmp_path / "names.tsv").write_text("label\tname\n9\tx\n2\ty\n5\tz\n")
    cohort = prepare(
        tmp_path, ["a"], atlas=atlas, atlas_names=tmp_path / "names.tsv", drop_volumes=5
    )
    assert cohort.parcels["parcel"].tolist() == [9, 2, 5]
    np.testing.assert_allclose(cohort.array("connectomes")[:, 0], fisher(series[5:]), atol=1e-6)


def test_a_header_orders_the_columns_or_contradicts_the_atlas(data, tmp_path):
    (tmp_path / "raw").mkdir()
    series = rng_of(0).standard_normal((60, 100))
    for networks in (17, 7):
        path = (
            data / f"imaging/atlases/schaefer/Schaefer2018_100Parcels_{networks}Networks_order.txt"
        )
        table = pd.DataFrame(series, columns=pd.read_csv(path, sep="\t", header=None)[1])
        table.iloc[:, ::-1].to_csv(tmp_path / "raw/a.csv", index=False)
        if networks == 17:
            with pytest.raises(InputError, match="parcels that the atlas lacks"):
                prepare(tmp_path, ["a"], atlas="schaefer100")
    stored = prepare(tmp_path, ["a"], atlas="schaefer100").array("connectomes")
    np.testing.assert_allclose(stored[:, 0], fisher(series), atol=1e-6)
