"""Dealing pairs into the samples that `--split` asks for."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from neurotrait.errors import InputError
from neurotrait.matching.balance import SPARE

_ROUNDING = 1e-9


@dataclass(frozen=True)
class SampleSizes:
    """How large each sample is to be. Without `--split`, one sample takes every pair."""

    typed: str | None
    """The value of `--split`."""
    sizes: np.ndarray
    """Each sample's share of the pairs, or else its number of people."""

    @classmethod
    def parse(cls, typed: str | None) -> Self:
        """Read shares that sum to at most 1, or even numbers of people."""
        items = pd.Series((typed or "1").split(","))
        sizes = pd.to_numeric(items, errors="coerce").to_numpy(float)
        are_shares = sizes.sum() <= 1 + _ROUNDING
        are_even = np.isfinite(sizes).all() and (sizes % 2 == 0).all()
        if not (sizes > 0).all() or not (are_shares or are_even):
            raise InputError(
                f"--split {typed}: give shares such as 0.6,0.4, or head counts that are even "
                "numbers."
            )
        return cls(typed, sizes)

    @property
    def n_pairs(self) -> int | None:
        """The number of pairs that the samples need, or None if their sizes are shares."""
        if self.sizes.sum() < 2:
            return None
        return int(self.sizes.sum()) // 2

    @property
    def numbers(self) -> range:
        """The samples' numbers."""
        return range(1, len(self.sizes) + 1)

    def deal(self, n_pairs: int, rng: np.random.Generator) -> np.ndarray | None:
        """Give each pair a random sample's number, or `SPARE`. Return None if pairs are too few."""
        if self.n_pairs is None:
            ends = np.round(np.cumsum(self.sizes) * n_pairs)
        else:
            ends = np.cumsum(self.sizes) / 2
        in_order = 1 + np.searchsorted(ends, np.arange(n_pairs), side="right")
        in_order[in_order > len(self.sizes)] = SPARE
        samples = rng.permutation(in_order)
        if n_pairs < ends[-1] or not np.isin(self.numbers, samples).all():
            return None
        return samples
