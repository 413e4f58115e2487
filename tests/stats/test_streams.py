"""Published results depend on the named streams, so each must keep its numbers."""

import pytest
from numpy.random import default_rng

from neurotrait.stats import streams


def generators_as_published(seed):
    """Start every stream with NumPy alone."""
    folds, inner_folds, refitted_permutations = default_rng(seed).spawn(3)
    return {
        "FOLDS": folds,
        "INNER_FOLDS": inner_folds,
        "REFITTED_PERMUTATIONS": refitted_permutations,
        "FOLDS_AND_VALIDATION": default_rng(seed),
        "FIXED_PERMUTATIONS": default_rng([seed, 1]),
        "SUBSAMPLES": default_rng([seed, 2]),
        "CONFOUND_TESTS": default_rng([seed, 3]),
        "HALVES": default_rng([seed, 4]),
        "LEARNING_CURVE": default_rng([seed, 5]),
        "CONFOUND_ASSOCIATIONS": default_rng([seed, 6]),
        "TRAINING_PROBE": default_rng([seed, 20]),
        "DONORS": default_rng([seed, 40]),
        "COMPONENTS": default_rng([seed, 41]),
        "SEARCH_TEST_SET": default_rng([seed, 1]),
        "AUDIT_FOLDS": default_rng(seed),
        "EPOCHS": default_rng(seed),
    }


def first_numbers(rng):
    """Draw from a generator, and from the first one that it spawns."""
    return rng.random(4).tolist(), rng.spawn(1)[0].random(4).tolist()


@pytest.mark.parametrize("seed", [0, 7, 2**32 - 1])
def test_every_stream_gives_its_published_numbers(seed):
    for name, expected in generators_as_published(seed).items():
        rng = getattr(streams, name).generator(seed)
        assert first_numbers(rng) == first_numbers(expected), name


def test_no_stream_is_left_unpinned():
    names = {name for name, value in vars(streams).items() if isinstance(value, streams.Stream)}
    assert names == set(generators_as_published(0))


@pytest.mark.parametrize("repeat", [0, 1, 9])
def test_each_repeat_gives_its_published_numbers(repeat):
    subsample = streams.SUBSAMPLES.generator(7, repeat)
    assert first_numbers(subsample) == first_numbers(default_rng([7, 2, repeat]))
    halving = streams.HALVES.generator(7, repeat)
    assert first_numbers(halving) == first_numbers(default_rng([7, 4, repeat]))
    epoch = streams.EPOCHS.generator(7, repeat)
    assert first_numbers(epoch) == first_numbers(default_rng([7, repeat]))
