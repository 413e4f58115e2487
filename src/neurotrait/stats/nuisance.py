"""What is removed from people's features before a model sees them."""

from typing import NamedTuple

import numpy as np

FEWEST_IN_BATCH = 5


class Nuisance(NamedTuple):
    """Some people's covariates and batches."""

    covariates: np.ndarray
    """(people, columns) to regress out."""
    batches: np.ndarray | None = None
    """A code for each person's site or cohort, if each is to be standardised by itself."""

    @classmethod
    def none(cls, n_people: int) -> "Nuisance":
        """Remove nothing."""
        return cls(np.empty((n_people, 0)))

    def take(self, people: np.ndarray) -> "Nuisance":
        """Return that of some of the people."""
        batches = None if self.batches is None else self.batches[people]
        return Nuisance(self.covariates[people], batches)

    def followed_by(self, other: "Nuisance") -> "Nuisance":
        """Append other people. One whose batch has a code in use here joins that batch."""
        covariates = np.vstack([self.covariates, other.covariates])
        if self.batches is None or other.batches is None:
            return Nuisance(covariates)
        return Nuisance(covariates, np.append(self.batches, other.batches))
