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

    @classmethod
    def none(cls, n_people: int) -> "Nuisance":
        """Remove nothing."""
        return cls(np.empty((n_people, 0)))

    def take(self, people: np.ndarray) -> "Nuisance":
        """Return that of some of the people."""
        batches = None if self.batches is None else self.batches[people]
        keys = None if self.keys is None else self.keys[people]
        return Nuisance(self.covariates[people], batches, keys)

    def followed_by(self, other: "Nuisance") -> "Nuisance":
        """Append other people. One whose batch has a code in use here joins that batch."""
        covariates = np.vstack([self.covariates, other.covariates])
        batches, keys = _joined(self.batches, other.batches), _joined(self.keys, other.keys)
        return Nuisance(covariates, batches, keys)


def person_keys(identities: Iterable[bytes]) -> np.ndarray:
    """Turn whatever identifies each person, such as their id, into 64 bits that look random."""
    digests = b"".join(hashlib.sha256(identity).digest()[:8] for identity in identities)
    return np.frombuffer(digests, "<u8").astype(np.uint64)


def _joined(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    if first is None or second is None:
        return None
    return np.append(first, second)
