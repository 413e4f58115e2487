"""The search for the most pairs that give samples in which the classes are balanced.

`pairs` is (pairs, 2), and holds rows of the candidates: the positive person, then the negative one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neurotrait.errors import InputError, counted, listing
from neurotrait.matching.balance import SPARE, differences, even_out, search_balanced, trim
from neurotrait.matching.dealing import SampleSizes
from neurotrait.matching.pairing import closer_pairs, optimal_pairs, within_calipers

# Shares of the allowed difference to aim for, in turn. What is left over is room for the calipers
# and for the chance differences between the samples of a split.
_AIMS = (0.98, 0.85, 0.6, 0.2)
_ENOUGH_KEPT = 0.9
"""If trimming keeps this share of the pairs, no slower search is tried."""
_MOST_PEOPLE_TO_SEARCH = 80


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """The people who may be paired, and the rules that pairs and samples must keep."""

    columns: list[str]
    values: np.ndarray
    """(people, columns)."""
    scaled: np.ndarray
    """The values in the pooled standard deviations from before matching."""
    labels: np.ndarray
    strata: np.ndarray
    """A code for each person, which partners share."""
    calipers: np.ndarray
    """The widest gap within a pair, for each column."""
    max_difference: float

    def pair(self, most: int | None = None, among: np.ndarray | None = None) -> np.ndarray:
        """Form as many pairs as possible, up to `most`, of everyone or of the rows `among`."""
        pairs, _ = optimal_pairs(
            self.values, self.labels, self.strata, self.calipers, most, among=among
        )
        return pairs

    def pair_closer(self, pairs: np.ndarray, aim: float) -> list[np.ndarray]:
        """Return several sets of fewer and closer pairs, whose differences are around `aim`."""

        def is_enough(fewer: np.ndarray) -> bool:
            return differences(self.scaled, fewer).max() <= aim

        return closer_pairs(self.values, self.labels, self.strata, self.calipers, pairs, is_enough)

    def search(self, among: np.ndarray, aim: float, fewest: int) -> np.ndarray:
        """Return at least `fewest` pairs of these rows that are balanced, or no pairs."""
        allowed = within_calipers(self.values[among], self.calipers)
        allowed &= self.strata[among, None] == self.strata[among]
        rows = search_balanced(self.scaled[among], self.labels[among], allowed, aim, fewest)
        if not len(rows):
            return np.empty((0, 2), int)
        return self.pair(among=among[rows])

    def unbalanced(self, pairs: np.ndarray) -> list[str]:
        """Name the columns in which the classes of these pairs differ too much."""
        is_too_large = differences(self.scaled, pairs) > self.max_difference
        return [self.columns[index] for index in np.flatnonzero(is_too_large)]


class Dealt(NamedTuple):
    """Pairs, and the number of each one's sample, or `SPARE`."""

    pairs: np.ndarray
    samples: np.ndarray

    def without_spares(self) -> "Dealt":
        """Keep the pairs that are in a sample."""
        is_used = self.samples != SPARE
        return Dealt(self.pairs[is_used], self.samples[is_used])


def closest_pairs(candidates: Candidates, sizes: SampleSizes) -> np.ndarray:
    """Form the closest pairs that the samples need, whatever the balance."""
    pairs = candidates.pair(sizes.n_pairs)
    if not len(pairs):
        raise InputError("No pair can be formed. Use a wider --caliper or fewer --exact columns.")
    if sizes.n_pairs and len(pairs) < sizes.n_pairs:
        raise InputError(
            f"--split {sizes.typed} must sum to at most the {2 * len(pairs)} people who can be "
            "matched."
        )
    return pairs


def balanced_samples(
    candidates: Candidates, closest: np.ndarray, sizes: SampleSizes, rng: np.random.Generator
) -> Dealt:
    """Deal the `closest` pairs, and then ever fewer pairs, until each sample is balanced."""
    samples = sizes.deal(len(closest), rng)
    if samples is None:
        raise InputError(
            f"--split {sizes.typed} leaves a sample empty: there are {len(closest)} pairs."
        )
    most_balanced = 0  # the size of the first set of pairs that was balanced as a whole
    if not candidates.unbalanced(closest):
        most_balanced = len(closest)
        dealt = _evened_out(candidates, Dealt(closest, samples), sizes, rng)
        if dealt is not None:
            return dealt

    # For head counts, only as many pairs were formed as they need, so none could be given up.
    pairs = candidates.pair() if sizes.n_pairs else closest
    for share in _AIMS:
        pairs = _fewer_pairs(candidates, pairs, share * candidates.max_difference)
        samples = sizes.deal(len(pairs), rng)
        if samples is not None and candidates.unbalanced(pairs):
            continue
        if not most_balanced:
            most_balanced = len(pairs)
        if samples is None:
            break
        dealt = _evened_out(candidates, Dealt(pairs, samples), sizes, rng)
        if dealt is not None:
            return dealt
    raise _why_unbalanced(candidates, closest, sizes, most_balanced)


def _evened_out(
    candidates: Candidates, dealt: Dealt, sizes: SampleSizes, rng: np.random.Generator
) -> Dealt | None:
    """Exchange pairs until the samples are balanced, each and together. None if that fails."""
    pairs = dealt.pairs
    samples = even_out(candidates.scaled, pairs, dealt.samples, candidates.max_difference, rng)
    if candidates.unbalanced(pairs[samples != SPARE]):
        return None
    if any(candidates.unbalanced(pairs[samples == number]) for number in sizes.numbers):
        return None
    return Dealt(pairs, samples)


def _why_unbalanced(
    candidates: Candidates, closest: np.ndarray, sizes: SampleSizes, most_balanced: int
) -> InputError:
    """Explain a failed search, in which `most_balanced` pairs were balanced as a whole."""
    allowed = f"within {candidates.max_difference:g} standard deviations"
    if not most_balanced:
        return InputError(
            f"The classes differ in {listing(candidates.unbalanced(closest))}, and among "
            f"{counted(len(closest), 'pair')} no sample was found that brings them {allowed}. "
            "Use fewer --on or --exact columns, or allow more with --max-difference."
        )
    if sizes.n_pairs and most_balanced < sizes.n_pairs:
        return InputError(
            f"--split {sizes.typed} must sum to at most the {2 * most_balanced} who can be matched "
            f"with the classes {allowed}. Ask for fewer, or allow more with --max-difference."
        )
    return InputError(
        f"--split {sizes.typed}: no way was found to divide {counted(most_balanced, 'pair')} so "
        f"that each sample's classes are {allowed}. Ask for other sizes, or allow more with "
        "--max-difference."
    )


def _fewer_pairs(candidates: Candidates, pairs: np.ndarray, aim: float) -> np.ndarray:
    """Give up as few pairs as it takes to bring the classes' differences down to `aim`."""
    trimmed = _trimmed_pairs(candidates, pairs, aim)
    if len(trimmed) >= _ENOUGH_KEPT * len(pairs) or pairs.size > _MOST_PEOPLE_TO_SEARCH:
        return trimmed
    # Among few people each one moves the means far, so leaving out one at a time can miss widely.
    among = np.arange(len(candidates.labels))
    if len(among) > _MOST_PEOPLE_TO_SEARCH:
        among = np.sort(pairs.ravel())
    searched = candidates.search(among, aim, fewest=max(len(trimmed) + 1, 2))
    return max(trimmed, searched, key=len)


def _trimmed_pairs(candidates: Candidates, pairs: np.ndarray, aim: float) -> np.ndarray:
    """Leave people out step by step, which is quick at any size."""
    scaled, limit = candidates.scaled, candidates.max_difference

    # Leaving out those who most set the classes apart, and pairing the rest anew, keeps the most.
    stratum_of_pair = candidates.strata[pairs[:, 0]]
    staying = trim(scaled, pairs, stratum_of_pair, aim, limit)
    if len(staying) == len(pairs):
        return pairs
    paired_anew = candidates.pair(among=staying.ravel())
    if len(staying) and len(paired_anew) == len(staying):
        return paired_anew

    # But under a caliper some then lose their only partners, which can upset the balance again.
    # So leave out only whole pairs, from each of several sets of pairs.
    trimmed = []
    for start in [paired_anew, pairs, *candidates.pair_closer(pairs, aim)]:
        each_pair_a_stratum = np.arange(len(start))
        trimmed.append(trim(scaled, start, each_pair_a_stratum, aim, limit))
    return max(trimmed, key=len)
