"""Connectivity matrices of any shape never pass for time series, nor series for matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng
from preparing_helpers import connectomes_of
from scipy.io import savemat

from neurotrait import InputError, fmri
from neurotrait.fmri.reading import matrices

NETWORKS = default_rng(99).normal(size=(5, 60))


def r_matrix(person, size=60):
    rng = default_rng(person)
    series = rng.normal(size=(80, 5)) @ NETWORKS + 2 * rng.normal(size=(80, 60))
    return np.corrcoef(series[:, :size].T)


def z_matrix(person, size=60):
    return np.arctanh(np.where(np.eye(size), np.nan, r_matrix(person, size)))


def prepare_four(folder, source, **options):
    """Prepare a folder, or a list with each of four people's array."""
    people = pd.DataFrame({"participant_id": [f"Subject00{person}" for person in range(4)]})
    if isinstance(source, list):
        source = dict(zip(people["participant_id"], source, strict=True))
    return fmri.prepare(source, participants=people, out=folder / "out", **options)


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize(("sources", "time_axis"), [(24, "rows"), (59, None), (3, "columns")])
def test_sources_by_targets_give_the_connectome_of_the_sources(tmp_path, sources, time_axis):
    (tmp_path / "raw").mkdir()
    for person in range(4):
        path = tmp_path / f"raw/resultsROI_Subject00{person}_Condition001.mat"
        savemat(path, {"Z": z_matrix(person)[:sources], "SE": np.ones(60)})
    cohort = prepare_four(tmp_path, tmp_path / "raw", values="z", time_axis=time_axis)
    expected = [z_matrix(person, sources) for person in range(4)]
    np.testing.assert_allclose(connectomes_of(cohort), expected, atol=1e-6)
    assert "further targets were left out" in cohort.summary["notes"][0]


R = r_matrix(0, 24)
Z = z_matrix(0, 24)
DIRECTED = Z + np.triu(np.ones((24, 24)))
LABELS = np.arange(24.0)[:, None]
PAIRS = np.triu_indices(24, 1)
ARRANGEMENTS = {
    "two runs": np.vstack([Z, z_matrix(1, 24)]),
    "r and z": np.vstack([R, Z]),
    "runs with a gap": np.vstack([Z, np.full((1, 24), np.nan), Z / 2]),
    "covariances": np.vstack([R * np.outer(1 + LABELS, 1 + LABELS)] * 3),
    "triangles": np.vstack([np.triu(R)] * 2),
    "rounded runs": np.vstack([Z, Z + np.triu(np.full((24, 24), 1e-3))]),
    "directed": DIRECTED,
    "directed runs": np.vstack([DIRECTED] * 2),
    "a directed run after a plain one": np.vstack([Z, DIRECTED]),
    "labels first": np.hstack([LABELS, R]),
    "labels before a directed matrix": np.hstack([LABELS, DIRECTED]),
    "labels and means": np.hstack([LABELS, Z, R.mean(1, keepdims=True)]),
    "later rows": r_matrix(0)[10:34],
    "scattered rows": z_matrix(0)[::-2],
    "pairs": np.column_stack([*PAIRS, R[PAIRS]]),
    "nothing": np.full((24, 60), np.nan),
}


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_other_arrangements_are_refused(name):
    tables = [ARRANGEMENTS[name]]
    if name != "pairs":
        tables.append(ARRANGEMENTS[name].T)
    for values in tables:
        with pytest.raises(InputError, match="matri|missing"):
            matrices.as_matrix(values)


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("options", [{}, {"time_axis": "rows", "values": "r"}])
def test_seeds_by_other_parcels_are_asked_about(tmp_path, options):
    with pytest.raises(InputError, match="look like correlations"):
        prepare_four(tmp_path, [r_matrix(person)[:25, 25:] for person in range(4)], **options)


def test_series_stay_series():
    for seed in range(300):
        rng = default_rng(seed)
        volumes = rng.choice([20, 40, 200])
        parcels = rng.choice([2, 3, 4, 6, 20, 40, 100])
        series = rng.normal(size=(volumes, parcels)).cumsum(0) + rng.choice([0, 1000])
        if seed % 5 == 0:
            series = series.round()
        else:
            series *= 10.0 ** rng.integers(-7, 3)
        blank = rng.choice([0, np.nan])
        dead = rng.random(parcels) < rng.choice([0, 0.2])
        series[:, dead] = blank
        n_censored = rng.choice([0, 0, 5, 12])
        series[:n_censored] = blank
        if np.nan_to_num(series).any():
            assert matrices.as_matrix(series) is None, seed


def test_real_series_do_not_look_like_connectivity_in_any_unit(data):
    for site in ("NYU", "UCLA", "Yale", "Pitt"):
        files = sorted((data / "fmri/abide/original/rois_cc200").glob(f"{site}*"))[:5]
        series = [np.loadtxt(file)[:100] / 1e4 for file in files]
        assert all(matrices.as_matrix(table) is None for table in series)
        assert not matrices.look_like_connectivity(series)
        seeds = [np.corrcoef(table[:, table.std(0) > 0].T)[:40, 40:120] for table in series]
        assert matrices.look_like_connectivity(seeds)
