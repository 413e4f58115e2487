"""Random numbers by purpose, so that drawing more for one purpose changes no other's."""

from typing import NamedTuple

import numpy as np


class Stream(NamedTuple):
    """One of the independent sequences of random numbers that a seed gives."""

    entropy: tuple[int, ...] = ()
    spawn_key: tuple[int, ...] = ()

    def generator(self, seed: int, *repeat: int) -> np.random.Generator:
        """Start the stream. Each `repeat`, such as a subsample's number, has its own."""
        entropy = [seed, *self.entropy, *repeat]
        return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=self.spawn_key))


# Published results depend on these numbers, so they never change. A new stream takes a new one.
FOLDS = Stream(spawn_key=(0,))
INNER_FOLDS = Stream(spawn_key=(1,))
REFITTED_PERMUTATIONS = Stream(spawn_key=(2,))
FOLDS_AND_VALIDATION = Stream()
FIXED_PERMUTATIONS = Stream((1,))
SUBSAMPLES = Stream((2,))
CONFOUND_TESTS = Stream((3,))
HALVES = Stream((4,))
LEARNING_CURVE = Stream((5,))
CONFOUND_ASSOCIATIONS = Stream((6,))
TRAINING_PROBE = Stream((20,))
# No command uses one of these beside the stream above that has the same number.
SEARCH_TEST_SET = Stream((1,))
AUDIT_FOLDS = Stream()
# This one starts from a network's own seed, not the study's.
EPOCHS = Stream()
# These always start from 0, so that `predict` fills a gap as the study would.
DONORS = Stream((40,))
COMPONENTS = Stream((41,))
