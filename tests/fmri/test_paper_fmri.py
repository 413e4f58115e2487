"""The shipped plan of the fMRI paper from end to end, on simulated data."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import neurotrait
from neurotrait import InputError
from neurotrait.simulation import scans, signals

PLAN = Path(__file__).parents[2] / "examples/fmri_paper.toml"
# Parcels are given by their places among the 16, counted from 1.
COUPLED_BY_SEX = [2, 7, 12]
COUPLED_BY_SIZE = [4, 9, 15]
N_CORTICAL = 12
N_PEOPLE = 340
N_IN_HCP = 280
# FreeSurfer's labels.
WHITE_MATTER = 2
VENTRICLE = 4
VOXEL_MILLILITRES = 1.2**3


def simulate_people(rng):
    """Return a table with HCP's columns, and each person's brain size, which goes with sex."""
    rows = np.arange(N_PEOPLE)
    is_male = rows % 2 == 1
    sizes = 1 + 0.08 * (rng.standard_normal(N_PEOPLE) + 1.6 * is_male)
    columns = {
        "Subject": 100_000 + rows,
        "Gender": np.where(is_male, "M", "F"),
        "Age_in_Yrs": rng.integers(22, 37, N_PEOPLE),
        "SSAGA_Educ": rng.integers(11, 18, N_PEOPLE),
        "ZygositySR": "NotTwin",
        "Family_ID": rows * 19 // 20,
    }
    return pd.DataFrame(columns), sizes


def simulate_scan(atlas, gender, size, rng):
    """Return an image and its confounds. Sex couples some parcels, and brain size others."""
    by_sex = 0.6 if gender == "M" else 0.0
    series = signals.parcel_series(100, 16, np.subtract(COUPLED_BY_SEX, 1), by_sex, rng)
    by_size = np.clip(8 * (size - 0.92), 0, 3)
    series[:, np.subtract(COUPLED_BY_SIZE, 1)] += by_size * rng.standard_normal((100, 1))
    return scans.bold(atlas, series, rng)


def write_hcp_scan(person_folder, image, confounds):
    """Lay a scan out as HCP does, with the tissues' signals in two corners beside the atlas."""
    tissue = np.zeros(image.shape[:3], "i2")
    tissue[:4, :4, :4] = WHITE_MATTER
    tissue[-4:, :4, :4] = VENTRICLE
    image.dataobj[tissue == WHITE_MATTER] = confounds["white_matter"].round()
    image.dataobj[tissue == VENTRICLE] = confounds["csf"].round()

    run_folder = person_folder / "MNINonLinear/Results/rfMRI_REST1_LR"
    run_folder.mkdir(parents=True)
    image.to_filename(run_folder / "rfMRI_REST1_LR_hp2000_clean.nii.gz")
    np.savetxt(run_folder / "Movement_Regressors.txt", confounds.iloc[:, :6])
    regions_folder = person_folder / "MNINonLinear/ROIs"
    regions_folder.mkdir()
    nib.Nifti1Image(tissue, image.affine).to_filename(regions_folder / "wmparc.2.nii.gz")


def write_grey_matter(path, atlas, size, rng):
    """Grey matter grows with brain size, most of all in the parcels that size couples."""
    labels = np.asarray(atlas.dataobj)
    grey = np.where(np.isin(labels, COUPLED_BY_SIZE), size**2, size) / 2
    grey[labels == 0] = 0
    grey *= rng.normal(1, 0.05, grey.shape)
    nib.Nifti1Image(grey.astype("f4"), atlas.affine).to_filename(path)


def write_cohorts(root, atlas, rng):
    """Write the scans and tables of HCP and of 1000BRAINS."""
    (root / "cat12").mkdir()
    (root / "1000BRAINS").mkdir()
    table, sizes = simulate_people(rng)
    for row, person in enumerate(table.itertuples()):
        id_ = person.Subject
        image, confounds = simulate_scan(atlas, person.Gender, sizes[row], rng)
        if row < N_IN_HCP:
            write_hcp_scan(root / f"HCP_1200/{id_}", image, confounds)
            write_grey_matter(root / f"cat12/mwp1{id_}_T1w.nii", atlas, sizes[row], rng)
        else:
            image.to_filename(root / f"1000BRAINS/{id_}.nii")
            confounds.to_csv(root / f"1000BRAINS/{id_}_confounds.csv", index=False)

    hcp = table[:N_IN_HCP]
    hcp[["Subject", "Gender"]].to_csv(root / "unrestricted.csv", index=False)
    hcp.drop(columns="Gender").to_csv(root / "restricted.csv", index=False)
    independent = table[N_IN_HCP:].rename(columns={"Gender": "sex"})
    independent.to_csv(root / "1000BRAINS.tsv", sep="\t", index=False)


def write_atlases(root, atlas):
    """Write the cortex, the other parcels as Brainnetome's 211 to 214, and two halves."""
    labels = np.asarray(atlas.dataobj)
    is_left = np.indices(labels.shape)[0] < 9
    halves = np.where(is_left, 1, 2)
    volumes = {
        "cortex": np.where(labels <= N_CORTICAL, labels, 0),
        "BN_Atlas_246_2mm": np.where(labels > N_CORTICAL, labels - N_CORTICAL + 210, 0),
        "aal": np.where(labels > 0, halves, 0),
    }
    for name, volume in volumes.items():
        nib.Nifti1Image(volume.astype("i2"), atlas.affine).to_filename(root / f"{name}.nii.gz")
    (root / "BN_Atlas_246_LUT.txt").write_text("".join(f"{211 + i} deep{i}\n" for i in range(4)))
    (root / "aal.csv").write_text("index,name\n1,left\n2,right\n")


def write_literature(folder, atlas, rng):
    """Write two Sleuth exports: one with its foci in the coupled parcels, and one elsewhere."""
    folder.mkdir()
    parcels_of_domain = {"planted": COUPLED_BY_SEX + COUPLED_BY_SIZE, "elsewhere": [1, 3, 5, 6, 8]}
    for domain, parcels in parcels_of_domain.items():
        voxels = rng.permutation(np.argwhere(np.isin(atlas.dataobj, parcels)))[:200]
        experiments = [
            f"// {domain} {i}\n// Subjects=9\n{x} {y} {z}\n"
            for i, (x, y, z) in enumerate(nib.affines.apply_affine(atlas.affine, voxels))
        ]
        (folder / f"{domain}.txt").write_text("// Reference=MNI\n" + "\n".join(experiments))


def write_plan(path):
    """Only sizes, and the references that would be downloaded, differ from the shipped plan."""
    replacements = {
        "permutations = 5000": "permutations = 99",
        "permutations =": 'C = 1\ngamma = "scale"\npermutations =',
        '"schaefer400"': '"{cortex}"',
        "211-246": "211-214",
        '= "{brainnetome_names}"': '= ["none", "{brainnetome_names}"]',
        '"neurosynth"': '"{sleuth}"\ntop = 30',
        "0.58,0.42": "0.75,0.25",
        "[paths]": '[paths]\ncortex = "cortex.nii.gz"\nsleuth = "sleuth"',
    }
    text = PLAN.read_text()
    for shipped, changed in replacements.items():
        assert shipped in text
        text = text.replace(shipped, changed)
    path.write_text(text)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The folder that holds the plan and all that it reads."""
    folder = tmp_path_factory.mktemp("paper")
    rng = np.random.default_rng(0)
    atlas = scans.template_atlas(16, step=6)
    write_cohorts(folder, atlas, rng)
    write_atlases(folder, atlas)
    write_literature(folder / "sleuth", atlas, rng)
    write_plan(folder / "plan.toml")
    return folder


@pytest.fixture(scope="module")
def results(root):
    return neurotrait.run(root / "plan.toml", out=root / "out")


@pytest.fixture(scope="module")
def study(results):
    return results["interpretation"]


@pytest.fixture(scope="module")
def atlas(study):
    return nib.load(study.path / "atlas.nii.gz").get_fdata()


def places(is_chosen):
    """Return the places of the parcels that a mask marks."""
    return set(np.flatnonzero(is_chosen) + 1)


def test_the_plan_finds_the_planted_parcels_and_exposes_the_confound(results, study):
    parcels = study.parcels
    for column in ("p_fwe", "p_fwe_hcp-cohort", "p_fwe_sample-3"):
        assert places(parcels[column] <= 0.05) >= set(COUPLED_BY_SEX)
    assert places(parcels["p_fwe"] <= 0.05) >= set(COUPLED_BY_SIZE)
    matched = results["volume-matched"].parcels
    assert places(matched["p_fwe"] <= 0.05) == set(COUPLED_BY_SEX)

    subsamples = study.table("subsamples")
    assert places(subsamples["p_lower_fdr"] < 0.05) >= set(COUPLED_BY_SIZE)
    lost_by_matching = subsamples["subsample_mean"] - subsamples["matched"]
    assert places(lost_by_matching > 0.2) == set(COUPLED_BY_SIZE)

    page = study.report.read_text("utf-8")
    assert "scores lower than random samples of its size, so" in page
    assert "2 Sleuth exports in sleuth" in page
    assert (study.path / "figures/brain_maps.svg").exists()


def test_the_top_parcels_equal_the_images(root, study, atlas):
    top = study.table("top_parcels").set_index("parcel")
    assert set(top.index) >= set(COUPLED_BY_SEX)
    assert (top["domains"] == "planted").all()
    halves = nib.load(root / "aal.nii.gz").get_fdata()
    accuracies = nib.load(study.path / "maps/balanced_accuracy_sample-3.nii.gz").get_fdata()
    for label, parcel in top.iterrows():
        inside = atlas == label
        assert parcel["size"] == inside.sum()
        expected = parcel["balanced_accuracy_sample-3"]
        np.testing.assert_allclose(accuracies[inside], expected, rtol=1e-6)

        shares = {"left": np.mean(halves[inside] == 1), "right": np.mean(halves[inside] == 2)}
        largest_first = sorted(shares, key=shares.get, reverse=True)
        regions = [f"{name} ({shares[name]:.1%})" for name in largest_first if shares[name] > 0.1]
        assert parcel["regions"] == "; ".join(regions)
    assert top["regions"].str.contains("; ").any()  # some parcel does lie in both halves


def test_the_volume_tables_equal_scipy_and_the_images(root, results, study, atlas):
    all_volumes = results["volumes"].set_index("participant_id")["parcel_4"]
    grey = nib.load(root / "cat12/mwp1100003_T1w.nii").get_fdata()
    assert all_volumes["100003"] == pytest.approx(grey[atlas == 4].sum() * VOXEL_MILLILITRES)

    rows = study.predictions.dropna(subset="fold").query("parcel == 4").set_index("participant_id")
    volumes = all_volumes[rows.index]
    is_right = rows["truth"] == rows["predicted"]
    welch = stats.ttest_ind(volumes[is_right], volumes[~is_right], equal_var=False)
    table = study.table("volume_parcels").set_index("parcel")
    assert table.at[4, "p"] == pytest.approx(welch.pvalue, rel=1e-4)
    means = volumes.groupby(rows["truth"]).mean()
    assert table.at[4, "difference"] == pytest.approx(means["female"] - means["male"])

    spearman = stats.spearmanr(table["balanced_accuracy"], table["difference"].abs())
    correlations = study.table("volume_correlations").set_index(["parcels", "difference"])
    correlation = correlations.loc["all", "absolute"]
    assert correlation["r"] == pytest.approx(spearman.statistic)
    assert correlation["p"] > spearman.pvalue  # which takes the parcels for independent


@pytest.mark.usefixtures("no_figures")
def test_running_it_again_refits_nothing(root, study, cli, monkeypatch):
    def refit(*_):
        pytest.fail("A model was fitted again.")

    monkeypatch.setattr("neurotrait.fmri.models.fitting.cross_validate", refit)
    summary_before = study.summary
    status, out, _ = cli("run", root / "plan.toml", "--out", root / "out", "--jobs", 1)
    assert status == 0
    assert "[volume-matched]" in out
    assert neurotrait.Study.open(root / "out/main").summary == summary_before
    assert 'href="main/report.html"' in (root / "out/report.html").read_text("utf-8")


STUDY_STEP = 'command = "fmri study"\nname = "s"\ncohort = "c"\ntarget = "t"\n'


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ('command = "rm"', "one of fmri prepare"),
        ('command = "match"\nname = "../x"', "name of its own"),
        (
            'command = "match"\nname = "m"\ntable = "{nowhere}"',
            "neither a path nor an earlier step",
        ),
        (STUDY_STEP + 'folds = "many"', "folds.*many"),
        (STUDY_STEP + "fold = 3", r"\bfold\b"),
        ("command = ", "not valid TOML"),
    ],
)
def test_a_bad_plan_stops_before_any_work(tmp_path, step, message):
    (tmp_path / "plan.toml").write_text(f"[[step]]\n{step}\n")
    with pytest.raises(InputError, match=message):
        neurotrait.run(tmp_path / "plan.toml", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_shipped_plan_asks_for_its_paths(tmp_path):
    with pytest.raises(InputError, match="Fill in the"):
        neurotrait.run(PLAN, out=tmp_path / "out")
