"""Functional decoding with the real Neurosynth database, and with real Sleuth exports."""

import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from neurotrait.fmri.atlas.loading import load_atlases
from neurotrait.fmri.interpreting.decoding import decode
from neurotrait.fmri.interpreting.literature import load_literature
from neurotrait.notes import Notes


@pytest.fixture(scope="module")
def atlas(data):
    names = ["schaefer400-tian"]
    return load_atlases(names, [], space="MNI152NLin6Asym", overlap="first", notes=Notes()).merged()


@pytest.fixture(scope="module")
def literature(data):
    return load_literature("neurosynth")


@pytest.fixture(scope="module")
def decoded(atlas, literature):
    return decode(atlas.volume, atlas.affine, np.arange(1, 433), literature)


def voxels_at(millimetres, atlas):
    return np.rint(nib.affines.apply_affine(np.linalg.inv(atlas.affine), millimetres)).astype(int)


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
def test_neurosynth_puts_functions_where_they_belong(atlas, decoded, place, domains):
    label = atlas.volume[tuple(voxels_at(place, atlas))]
    best = decoded[decoded["parcel"] == label].nlargest(1, "likelihood").iloc[0]
    assert best["domain"] in domains
    assert best["significant"]


def test_decoding_equals_the_formulas_by_a_naive_loop(atlas, literature, decoded):
    parcel_voxels = set(map(tuple, np.argwhere(atlas.volume == 3).tolist()))
    foci = voxels_at(literature.foci, atlas).tolist()
    is_inside = [tuple(focus) in parcel_voxels for focus in foci]
    activates = np.isin(np.arange(len(literature.domains)), literature.experiments[is_inside])
    base_rate = activates.sum() / len(foci)

    likelihoods, p_forward, posteriors, p_reverse = [], [], [], []
    for domain in literature.domains:
        in_domain = literature.domains[domain].to_numpy()
        n_hits = (activates & in_domain).sum()
        n_foci = in_domain[literature.experiments].sum()
        likelihoods.append(n_hits / n_foci / base_rate)
        p_forward.append(stats.binom.sf(n_hits - 1, n_foci, base_rate))
        posteriors.append(n_hits / n_foci * in_domain.sum())
        counts = pd.crosstab(activates, in_domain)
        p_reverse.append(stats.chi2_contingency(counts, correction=False).pvalue)
    expected = {
        "likelihood": likelihoods,
        "p_forward": stats.false_discovery_control(p_forward),
        "probability": np.divide(posteriors, sum(posteriors)),
        "p_reverse": stats.false_discovery_control(p_reverse),
    }
    rows = decoded[decoded["parcel"] == 3]
    for column, values in expected.items():
        np.testing.assert_allclose(rows[column], values, rtol=1e-6)


def test_real_sleuth_exports(data, tmp_path):
    folder = tmp_path / "sleuth"
    shutil.copytree(data / "imaging/meta/sleuth", folder, copy_function=shutil.copyfile)
    literature = load_literature(str(folder))
    assert literature.domains.sum().tolist() == [43, 45, 21, 16]
    n_foci = literature.domains.to_numpy()[literature.experiments].sum(0)
    assert n_foci.tolist() == [161, 202, 262, 201]
    by_nimares_tal2mni = [28.7, -35.4, -39.3]
    np.testing.assert_allclose(literature.foci[0], by_nimares_tal2mni, atol=0.05)
