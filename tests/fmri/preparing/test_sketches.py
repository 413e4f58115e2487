"""Finding copies among many people, against the plain quadratic computation."""

import tracemalloc

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from neurotrait.cohorts import identity
from neurotrait.fmri.preparing import quality, sketches


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(sketches, "_BLOCK_VALUES", 20_000)
    monkeypatch.setattr(sketches, "_IN_MEMORY_BYTES", 10_000)
    monkeypatch.setattr(identity, "_BLOCK_VALUES", 2000)


def test_sketches_on_disk_give_what_all_pairs_give(tmp_path, small_blocks):
    rng = np.random.default_rng(0)
    rows = rng.normal(0, 0.3, 600) + rng.normal(0, 0.2, (200, 600))
    rows[150] = rows[3].round(3)
    rows[199] = rows[3].astype(np.float16)
    rows[71] = rows[70] + 4e-4
    rows[72] = rows[70] + 8e-4  # a copy of row 71, though too far from row 70
    rows[90] = rows[20] + 6e-4  # just too far
    with sketches.collect(tmp_path) as stored:
        for row in rows:
            stored.append(row)
        _, labels = connected_components(cdist(rows, rows) < 5e-4 * np.sqrt(600))
        expected = [np.flatnonzero(labels == labels[row]).tolist() for row in (3, 70)]
        assert labels.max() == 195
        assert sketches.copies(stored) == expected == [[3, 150, 199], [70, 71, 72]]

        means_of_others = [np.delete(rows, i, 0).mean(0) for i in range(200)]
        typicality = [np.corrcoef(rows[i], means_of_others[i])[0, 1] for i in range(200)]
        np.testing.assert_allclose(quality.typicality(stored), typicality)
    assert not list(tmp_path.iterdir())


def test_one_person_is_found_in_any_block(small_blocks):
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 120, 60))
    ids = [str(row) for row in range(120)]
    members = np.arange(120) // 60
    second[[5, 119]] = first[[100, 0]] + rng.normal(0, 0.1, (2, 60))
    options = {"members": (members, members)}
    pairs = identity.same_person(first, ids, second + 9, ids, rich=True, **options)
    assert pairs == [(0, 119), (100, 5)]
    second[60:90] = first[60:90] + rng.normal(0, 0.8, (30, 60))
    pairs = identity.same_person(first, ids, second + 9, ids, rich=False, **options)
    assert pairs == [(row, row) for row in range(60, 120)]


def test_memory_does_not_grow_with_the_square_of_people(monkeypatch):
    for module in (sketches, identity):
        monkeypatch.setattr(module, "_BLOCK_VALUES", 2**14)
    count = 2000
    rows = np.random.default_rng(0).normal(0, 0.2, (count, 100))
    ids = [str(row) for row in range(count)]
    members = np.zeros(count, int)
    same = np.ones((count, 100))
    tracemalloc.start()
    try:
        assert len(sketches.copies(same)[0]) == count
        pairs = identity.same_person(rows, ids, rows, ids, rich=True, members=(members, members))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(pairs) == count
    assert peak < count**2
