"""The shipped plan from end to end, and functional decoding."""

import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import neurotrait
from neurotrait import InputError
from neurotrait.fmri.atlas.loading import load_atlases
from neurotrait.fmri.interpreting.decoding import decode
from neurotrait.fmri.interpreting.literature import load_literature
from neurotrait.notes import Notes
from neurotrait.simulation import scans, signals

PLAN = Path(__file__).parents[2] / "examples/fmri_paper.toml"
BY_SEX, BY_VOLUME = [2, 7, 12], [4, 9, 15]


def simulate_paper(root):
    """Sex couples one set of parcels. Brain size, which goes with sex, couples another."""
    rng, atlas = np.random.default_rng(0), scans.template_atlas(16, step=6)
    labels = np.asarray(atlas.dataobj)
    tissue = np.zeros(labels.shape, "i2")  # FreeSurfer's labels, in two corners beside the atlas
    tissue[:4, :4, :4], tissue[-4:, :4, :4] = 2, 4
    for folder in ("cat12", "1000BRAINS", "sleuth"):
        (root / folder).mkdir()
    male = np.arange(340) % 2 == 1
    size = 1 + 0.08 * (rng.standard_normal(340) + 1.6 * male)
    table = pd.DataFrame({"Subject": 100_000 + np.arange(340), "Gender": np.where(male, "M", "F")})
    table = table.assign(Age_in_Yrs=rng.integers(22, 37, 340), SSAGA_Educ=rng.integers(11, 18, 340))
    table = table.assign(ZygositySR="NotTwin", Family_ID=np.arange(340) * 19 // 20)
    for row, id_ in enumerate(table["Subject"]):
        series = signals.parcel_series(100, 16, np.subtract(BY_SEX, 1), 0.6 * male[row], rng)
        series[:, np.subtract(BY_VOLUME, 1)] += np.clip(
            8 * (size[row] - 0.92), 0, 3
        ) * rng.standard_normal((100, 1))
        image, confounds = scans.bold(atlas, series, rng)
        if row >= 280:
            image.to_filename(root / f"1000BRAINS/{id_}.nii")
            confounds.to_csv(root / f"1000BRAINS/{id_}_confounds.csv", index=False)
            continue
        run = root / f"HCP_1200/{id_}/MNINonLinear/Results/rfMRI_REST1_LR/rfMRI_REST1_LR"
        run.parent.mkdir(parents=True)
        image.dataobj[tissue == 2] = confounds["white_matter"].round()
        image.dataobj[tissue == 4] = confounds["csf"].round()
        image.to_filename(f"{run}_hp2000_clean.nii.gz")
        (run.parents[2] / "ROIs").mkdir()
        nib.Nifti1Image(tissue, atlas.affine).to_filename(run.parents[2] / "ROIs/wmparc.2.nii.gz")
        np.savetxt(run.with_name("Movement_Regressors.txt"), confounds.iloc[:, :6])
        grey = (labels > 0) * np.where(np.isin(labels, BY_VOLUME), size[row] ** 2, size[row]) / 2
        grey *= rng.normal(1, 0.05, grey.shape)
        nib.Nifti1Image(grey.astype("f4"), atlas.affine).to_filename(
            root / f"cat12/mwp1{id_}_T1w.nii"
        )
    table[:280].iloc[:, :2].to_csv(root / "unrestricted.csv", index=False)
    table[:280].drop(columns="Gender").to_csv(root / "restricted.csv", index=False)
    table[280:].rename(columns={"Gender": "sex"}).to_csv(
        root / "1000BRAINS.tsv", sep="\t", index=False
    )

    halves = np.where(labels > 0, 1 + (np.indices(labels.shape)[0] >= 9), 0)
    for name, volume in (
        ("cortex", labels * (labels <= 12)),
        ("BN_Atlas_246_2mm", (labels + 198) * (labels > 12)),
        ("aal", halves),
    ):
        nib.Nifti1Image(volume.astype("i2"), atlas.affine).to_filename(root / f"{name}.nii.gz")
    (root / "BN_Atlas_246_LUT.txt").write_text("".join(f"{211 + i} deep{i}\n" for i in range(4)))
    (root / "aal.csv").write_text("index,name\n1,left\n2,right\n")
    for domain, where in (("planted", BY_SEX + BY_VOLUME), ("elsewhere", [1, 3, 5, 6, 8])):
        foci = nib.affines.apply_affine(
            atlas.affine, rng.permutation(np.argwhere(np.isin(labels, where)))
        )
        blocks = (
            f"// {domain} {i}\n// Subjects=9\n{x} {y} {z}\n"
            for i, (x, y, z) in enumerate(foci[:200])
        )
        (root / f"sleuth/{domain}.txt").write_text("// Reference=MNI\n" + "\n".join(blocks))

    # Only sizes, and the references that would be downloaded, differ from the shipped plan.
    text = PLAN.read_text().replace("permutations = 5000", "permutations = 99")
    text = text.replace("permutations =", 'C = 1\ngamma = "scale"\npermutations =')
    text = text.replace('"schaefer400"', '"{cortex}"').replace("211-246", "211-214")
    text = text.replace('= "{brainnetome_names}"', '= ["none", "{brainnetome_names}"]')
    text = text.replace('"neurosynth"', '"{sleuth}"\ntop = 30').replace("0.58,0.42", "0.75,0.25")
    (root / "plan.toml").write_text(
        text.replace("[paths]", '[paths]\ncortex = "cortex.nii.gz"\nsleuth = "sleuth"')
    )
    return root / "plan.toml"


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    root = tmp_path_factory.mktemp("paper")
    return root, neurotrait.run(simulate_paper(root), out=root / "out")


def positions(parcels, rows):
    return [row + 1 for row in parcels.index[rows]]


def test_the_plan_finds_the_planted_parcels_and_exposes_the_confound(paper):
    study, matched = paper[1]["interpretation"], paper[1]["volume-matched"].parcels
    parcels = study.parcels
    for column in ("p_fwe", "p_fwe_hcp-cohort", "p_fwe_sample-3"):
        assert set(BY_SEX) <= set(positions(parcels, parcels[column] <= 0.05))
    assert set(BY_VOLUME) <= set(positions(parcels, parcels["p_fwe"] <= 0.05))
    assert positions(matched, matched["p_fwe"] <= 0.05) == BY_SEX
    subsamples = study.table("subsamples")
    assert set(BY_VOLUME) <= set(positions(subsamples, subsamples["p_lower_fdr"] < 0.05))
    assert (
        positions(subsamples, subsamples["subsample_mean"] - subsamples["matched"] > 0.2)
        == BY_VOLUME
    )
    page = study.report.read_text("utf-8")
    assert "scores lower than its size explains" in page
    assert "2 Sleuth exports in sleuth" in page
    assert (study.path / "figures/brain_maps.svg").exists()


def test_its_tables_equal_scipy_and_the_images(paper):
    root, results = paper
    study, atlas = (
        results["interpretation"],
        nib.load(results["main"].path / "atlas.nii.gz").get_fdata(),
    )
    top = study.table("top_parcels").set_index("parcel")
    assert set(BY_SEX) <= set(top.index)
    assert (top["domains"] == "planted").all()
    assert top.at[2, "size"] == (atlas == 2).sum()
    share = (nib.load(root / "aal.nii.gz").get_fdata()[atlas == 2] == 1).mean()
    assert f"left ({share:.1%})" in top.at[2, "regions"] or share <= 0.1
    image = nib.load(study.path / "maps/balanced_accuracy_sample-3.nii.gz").get_fdata()
    np.testing.assert_allclose(
        image[atlas == 7], top.at[7, "balanced_accuracy_sample-3"], rtol=1e-6
    )

    volumes = results["volumes"].set_index("participant_id")
    grey = nib.load(root / "cat12/mwp1100003_T1w.nii").get_fdata()
    assert volumes.at["100003", "parcel_4"] == pytest.approx(grey[atlas == 4].sum() * 1.728)
    rows = study.predictions.dropna(subset="fold").query("parcel == 4").set_index("participant_id")
    own, right = volumes["parcel_4"][rows.index], rows["truth"] == rows["predicted"]
    table = study.table("volume_parcels").set_index("parcel")
    assert table.at[4, "p"] == pytest.approx(
        stats.ttest_ind(own[right], own[~right], equal_var=False).pvalue, rel=1e-4
    )
    assert table.at[4, "difference"] == pytest.approx(
        -own.groupby(rows["truth"]).mean().diff()["male"]
    )
    expected = stats.spearmanr(table["balanced_accuracy"], table["difference"].abs())
    row = study.table("volume_correlations").iloc[1]
    assert row["r"] == pytest.approx(expected[0])
    assert row["p"] > expected[1]  # which takes the parcels for independent


def test_running_it_again_refits_nothing(paper, cli, monkeypatch):
    root, results = paper
    monkeypatch.setattr("neurotrait.fmri.models.jobs.cross_validate", None)
    before = results["interpretation"].summary
    status, out, _ = cli("run", root / "plan.toml", "--out", root / "out", "--jobs", 1)
    assert status == 0
    assert "[volume-matched]" in out
    assert neurotrait.Study.open(root / "out/main").summary == before
    assert 'href="main/report.html"' in (root / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ('command = "rm"', "one of fmri prepare"),
        ('command = "match"\nname = "../x"', "name of its own"),
        (
            'command = "match"\nname = "m"\ntable = "{nowhere}"',
            "neither a path nor an earlier step",
        ),
        (
            'command = "fmri study"\nname = "s"\ncohort = "c"\ntarget = "t"\nfolds = "many"',
            "--folds",
        ),
        ('command = "fmri study"\nname = "s"\ncohort = "c"\ntarget = "t"\nfold = 3', "--fold"),
        ("command = ", "not valid TOML"),
    ],
)
def test_a_bad_plan_stops_before_any_work(tmp_path, step, message):
    (tmp_path / "plan.toml").write_text(f"[[step]]\n{step}\n")
    with pytest.raises(InputError, match=message):
        neurotrait.run(tmp_path / "plan.toml", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="Fill in the"):
        neurotrait.run(PLAN, out=tmp_path / "out")


@pytest.fixture(scope="module")
def decoded(data):
    atlas = load_atlases(
        ["schaefer400-tian"], [], space="MNI152NLin6Asym", overlap="first", notes=Notes()
    )
    layer, literature = atlas.merged(), load_literature("neurosynth")
    return layer, literature, decode(layer.volume, layer.affine, np.arange(1, 433), literature)


@pytest.mark.parametrize(
    ("place", "domains"),
    [
        ((-38, -22, 58), {"movement"}),
        ((-46, -72, 4), {"visual motion"}),
        ((42, -50, -20), {"faces"}),
        ((-22, -4, -18), {"emotion", "fear and threat", "faces"}),
        ((-56, -22, 6), {"hearing and speech"}),
    ],
)
def test_neurosynth_puts_functions_where_they_belong(decoded, place, domains):
    layer, _, table = decoded
    label = layer.volume[
        tuple(np.rint(nib.affines.apply_affine(np.linalg.inv(layer.affine), place)).astype(int))
    ]
    best = table[table["parcel"] == label].nlargest(1, "likelihood").iloc[0]
    assert best["domain"] in domains
    assert best["significant"]


def test_decoding_equals_the_formulas_by_a_naive_loop(decoded):
    layer, literature, table = decoded
    voxels = np.rint(nib.affines.apply_affine(np.linalg.inv(layer.affine), literature.foci))
    inside = set(map(tuple, np.argwhere(layer.volume == 3)))
    hit = [tuple(voxel) in inside for voxel in voxels]
    selected = np.isin(np.arange(len(literature.domains)), literature.experiments[hit])
    rows, base = [], selected.sum() / len(voxels)
    for _, has in literature.domains.items():
        k, foci = (selected & has).sum(), has.to_numpy()[literature.experiments].sum()
        reverse = stats.chi2_contingency(pd.crosstab(selected, has), correction=False).pvalue
        rows.append(
            (k / foci / base, stats.binom.sf(k - 1, foci, base), k / foci * has.sum(), reverse)
        )
    likelihood, forward, posterior, reverse = np.transpose(rows)
    expected = [
        likelihood,
        stats.false_discovery_control(forward),
        posterior / posterior.sum(),
        stats.false_discovery_control(reverse),
    ]
    ours = table[table["parcel"] == 3][["likelihood", "p_forward", "probability", "p_reverse"]]
    np.testing.assert_allclose(ours.T, expected, rtol=1e-6)


def test_real_sleuth_exports(data, tmp_path):
    folder = shutil.copytree(
        data / "imaging/meta/sleuth", tmp_path / "sleuth", copy_function=shutil.copyfile
    )
    literature = load_literature(str(folder))
    foci = literature.domains.to_numpy()[literature.experiments].sum(0)
    assert literature.domains.sum().tolist() == [43, 45, 21, 16]
    assert foci.tolist() == [161, 202, 262, 201]
    np.testing.assert_allclose(
        literature.foci[0], [28.7, -35.4, -39.3], atol=0.05
    )  # NiMARE's tal2mni
