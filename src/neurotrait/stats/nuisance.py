"""What is removed from people's features before a model sees them."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

FEWEST_IN_BATCH = 5


class Nuisance(NamedTuple):
    """Some people's covariates and batches, and what decides how their gaps are filled."""

    covariates: np.ndarray
    """(people, columns) to regress out."""
    batches: np.ndarray | None = None
    """A code for each person's site or cohort, if each is to be standardised by itself."""
    keys: np.ndarray | None = None
    """Each person's number from `person_keys`. Without them, a person is known by their row."""
    sketch: np.ndarray | None = None
    """(people, a few hundred values) that stand for all the features, if those come in blocks."""
    sites: np.ndarray | None = None
    """A code for each person's site, or -1, if sites are levelled by training people alone."""

    @classmethod
    def none(cls, n_people: int) -> "Nuisance":
        """Remove nothing."""
        return cls(np.empty((n_people, 0)))

    def take(self, people: np.ndarray) -> "Nuisance":
        """Return that of some of the people."""
        optional = (self.batches, self.keys, self.sketch, self.sites)
        taken = (None if array is None else array[people] for array in optional)
        return Nuisance(self.covariates[people], *taken)

    def followed_by(self, other: "Nuisance") -> "Nuisance":
        """Append other people. One whose batch has a code in use here joins that batch."""
        covariates = np.vstack([self.covariates, other.covariates])
        batches, keys = _joined(self.batches, other.batches), _joined(self.keys, other.keys)
        sketch, sites = _joined(self.sketch, other.sketch), _joined(self.sites, other.sites)
        return Nuisance(covariates, batches, keys, sketch, sites)


def person_keys(identities: Iterable[bytes]) -> np.ndarray:
    """Turn whatever identifies each person, such as their id, into 64 bits that look random."""
    digests = b"".join(hashlib.sha256(identity).digest()[:8] for identity in identities)
    return np.frombuffer(digests, "<u8").astype(np.uint64)


def keys_of_values(values: np.ndarray) -> np.ndarray:
    """Return the keys of people who have no id, from their own (people, values)."""
    return person_keys(np.nan_to_num(row).astype("<f8").tobytes() for row in values)


def _joined(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    if first is None or second is None:
        return None
    return np.concatenate([first, second])
