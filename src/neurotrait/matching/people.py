"""Building samples in which the two classes are alike in other respects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from neurotrait.cohorts.selection import condition_column
from neurotrait.errors import InputError, counted, listing
from neurotrait.matching.balance import (
    differences,
    even_out,
    pooled_spread,
    search_balanced,
    standardised_difference,
    trim,
)
from neurotrait.matching.options import Matching, MatchOptions
from neurotrait.matching.pairing import closer_pairs, optimal_pairs, within_calipers
from neurotrait.notes import Notes
from neurotrait.stats.comparisons import welch
from neurotrait.storage.draft import write_table
from neurotrait.storage.folders import Cohort
from neurotrait.study.people.choosing import Choice, choose_sample
from neurotrait.study.people.sample import Sample
from neurotrait.study.targets import TwoClasses
from neurotrait.tables.ids import ID
from neurotrait.tables.numbers import numbers, with_numbers
from neurotrait.tables.participants import find_column, join_tables, origin_of

_MOST_PEOPLE = 50_000
_MOST_PEOPLE_TO_SEARCH = 80
# Shares of the allowed difference to aim for, in turn. What is left over is room for the calipers
# and for the chance differences between the samples of a split.
_AIMS = (0.98, 0.85, 0.6, 0.2)


@dataclass(frozen=True)
class _Candidates:
    """The people who may be paired, and the rules that pairs and samples must keep."""

    values: pd.DataFrame
    labels: np.ndarray
    strata: np.ndarray
    calipers: np.ndarray
    scaled: np.ndarray
    """The values in the pooled standard deviations from before matching."""
    max_difference: float

    def pair(self, most: int | None = None, among: np.ndarray | None = None) -> np.ndarray:
        values = self.values.to_numpy(float)
        return optimal_pairs(values, self.labels, self.strata, self.calipers, most, among=among)[0]

    def pair_closer(self, pairs: np.ndarray, aim: float) -> list[np.ndarray]:
        def is_enough(fewer: np.ndarray) -> bool:
            return differences(self.scaled, fewer).max() <= aim

        values = self.values.to_numpy(float)
        return closer_pairs(values, self.labels, self.strata, self.calipers, pairs, is_enough)

    def search(self, among: np.ndarray, aim: float, fewest: int) -> np.ndarray:
        """Return at least `fewest` pairs of these rows that are balanced, or no pairs."""
        allowed = within_calipers(self.values.to_numpy(float)[among], self.calipers)
        allowed &= self.strata[among, None] == self.strata[among]
        rows = search_balanced(self.scaled[among], self.labels[among], allowed, aim, fewest)
        return self.pair(among=among[rows]) if len(rows) else np.empty((0, 2), int)

    def unbalanced(self, pairs: np.ndarray) -> list[str]:
        """Name the columns in which the classes of these pairs differ too much."""
        return list(self.values.columns[differences(self.scaled, pairs) > self.max_difference])


def match_people(options: MatchOptions) -> Matching:
    tables, target, where, split = options.table, options.target, options.where, options.split
    caliper, max_difference, seed = options.caliper, options.max_difference, options.seed
    if options.out.resolve() in [origin_of(table).resolve() for table in tables]:
        raise InputError(f"--out {options.out} is the table being matched. Name a new file.")
    notes = Notes()
    sources = [
        Cohort.open(source).path / "participants.tsv" if origin_of(source).is_dir() else source
        for source in tables
    ]
    used = [
        target,
        *options.on,
        *options.exact,
        options.family or "",
        *map(condition_column, where),
    ]
    table = join_tables(sources, options.id_column, notes, options.codes, used)
    table = table.sort_values(ID, ignore_index=True)
    on = [find_column(table, name, "--on") for name in options.on]
    exact = [find_column(table, name, "--exact") for name in options.exact]
    family = options.family and find_column(table, options.family, "--family")
    choice = Choice(target=target, where=where, required=[*on, *exact], groups=family)
    sample = choose_sample(table, choice, Notes())
    before = sample.table
    if len(before) > _MOST_PEOPLE:
        raise InputError(
            f"{origin_of(tables[0])} has {len(before):,} people; the limit for matching is "
            f"{_MOST_PEOPLE:,}."
        )
    values = pd.DataFrame(
        {name: numbers(before, name, "--on", "use --exact") for name in on}, before.index
    )

    rng = np.random.default_rng(seed)
    if family:
        sample = _one_per_family(sample, rng)
    levels = [np.zeros(len(sample.table), int), *map(sample.codes, exact)]
    strata = np.unique(levels, axis=1, return_inverse=True)[1].ravel()
    # Among equally good partners, chance decides, not the order of the ids.
    order = rng.permutation(len(strata))
    shuffled = values.loc[sample.table.index[order]]
    spread = pooled_spread(values.to_numpy(float), sample.target.labels(before))
    # A column that is constant in each class can still differ between them.
    spread = np.where(spread > 0, spread, values.std().to_numpy(float))
    candidates = _Candidates(
        shuffled,
        sample.labels[order],
        strata[order],
        _calipers(caliper, values),
        shuffled.to_numpy(float) / np.where(spread > 0, spread, 1),
        max_difference,
    )
    sizes = _sizes(split)
    most = int(sizes.sum()) // 2 or None
    closest = candidates.pair(most)
    if not len(closest):
        raise InputError("No pair can be formed. Use a wider --caliper or fewer --exact columns.")
    if most and len(closest) < most:
        raise InputError(f"--split {split} must sum to at most the {2 * len(closest)} matched.")
    pairs, parts = _balanced_samples(candidates, closest, split, rng)

    rows = order[pairs[parts > 0]].ravel()
    matched = sample.table.iloc[rows]
    matched = matched.drop(
        columns=[name for name in matched if name.casefold() in ("pair", "sample")]
    )
    matched = matched.assign(pair=1 + np.arange(len(rows)) // 2, sample=parts[parts > 0].repeat(2))
    if len(pairs) < len(closest):
        given_up = sample.table[ID].iloc[order[np.setdiff1d(closest, pairs)]]
        sample = sample.without(sample.table[ID].isin(given_up), "to balance the classes")
        notes.add(
            f"{len(pairs):,} of {len(closest):,} possible pairs were kept, so that the classes "
            f"differ by at most {max_difference:g} standard deviations."
        )
    sample = sample.without(
        ~sample.table[ID].isin(matched[ID]), "no partner, or not needed for --split"
    )

    stages = {"before": before, "after": matched}
    if split:
        stages |= {f"sample {number}": people for number, people in matched.groupby("sample")}
    balance = _balance(sample, stages, values, spread)
    matched = matched.reset_index(drop=True)
    write_table(matched, options.out, options.overwrite)
    return Matching(with_numbers(matched), balance, sample.exclusions(), list(notes), options.out)


def _balanced_samples(
    candidates: _Candidates, closest: np.ndarray, split: str | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs and each one's sample (0 if spare), such that every sample is balanced."""
    limit, sizes = candidates.max_difference, _sizes(split)
    by_heads = sizes.sum() >= 2
    parts = _deal(len(closest), sizes, rng)
    if parts is None:
        raise InputError(f"--split {split} leaves a sample empty: there are {len(closest)} pairs.")
    pairs, loose = closest, candidates.unbalanced(closest)
    largest = 0
    for attempt, share in enumerate([None, *_AIMS]):
        if share is not None:
            if attempt == 1 and by_heads:
                pairs = candidates.pair()
            pairs = _fewer_pairs(candidates, pairs, share * limit)
            parts = _deal(len(pairs), sizes, rng)
            if parts is None:
                largest = largest or len(pairs)
                break
        if candidates.unbalanced(pairs):
            continue
        largest = largest or len(pairs)
        parts = even_out(candidates.scaled, pairs, parts, limit, rng)
        samples = [pairs[parts == number] for number in range(1, len(sizes) + 1)]
        if not any(map(candidates.unbalanced, [pairs[parts > 0], *samples])):
            return pairs, parts

    allowed = f"within {limit:g} standard deviations"
    if not largest:
        raise InputError(
            f"The classes differ in {listing(loose)}, and among {counted(len(closest), 'pair')} "
            f"no sample was found that brings them {allowed}. Use fewer --on or --exact columns, "
            "or allow more with --max-difference."
        )
    if by_heads and 2 * largest < sizes.sum():
        raise InputError(
            f"--split {split} must sum to at most the {2 * largest} who can be matched with the "
            f"classes {allowed}. Ask for fewer, or allow more with --max-difference."
        )
    raise InputError(
        f"--split {split}: no way was found to deal {counted(largest, 'pair')} so that each "
        f"sample's classes are {allowed}. Ask for other samples, or allow more with "
        "--max-difference."
    )


def _fewer_pairs(candidates: _Candidates, pairs: np.ndarray, aim: float) -> np.ndarray:
    """Give up as few pairs as it takes to bring the classes' differences down to `aim`."""
    trimmed = _trimmed_pairs(candidates, pairs, aim)
    if len(trimmed) >= 0.9 * len(pairs) or pairs.size > _MOST_PEOPLE_TO_SEARCH:
        return trimmed
    # Among few people each one moves the means far, so leaving out one at a time can miss widely.
    among = np.arange(len(candidates.labels))
    if len(among) > _MOST_PEOPLE_TO_SEARCH:
        among = np.sort(pairs.ravel())
    return max(trimmed, candidates.search(among, aim, max(len(trimmed) + 1, 2)), key=len)


def _trimmed_pairs(candidates: _Candidates, pairs: np.ndarray, aim: float) -> np.ndarray:
    """Leave people out step by step, which is quick at any size."""
    scaled, limit = candidates.scaled, candidates.max_difference

    # Leaving out those who most set the classes apart, and pairing the rest anew, keeps the most.
    staying = trim(scaled, pairs, candidates.strata[pairs[:, 0]], aim, limit)
    if len(staying) == len(pairs):
        return pairs
    paired_anew = candidates.pair(among=staying.ravel())
    if len(paired_anew) == len(staying) > 0:
        return paired_anew
    # But under a caliper some then lose their only partners, which can upset the balance again.
    choices = [paired_anew, pairs, *candidates.pair_closer(pairs, aim)]
    return max(
        (trim(scaled, choice, np.arange(len(choice)), aim, limit) for choice in choices), key=len
    )


def _deal(count: int, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Give each of `count` pairs a random sample, or 0. Return None if the pairs are too few."""
    ends = np.cumsum(sizes) / 2 if sizes.sum() >= 2 else np.round(np.cumsum(sizes) * count)
    parts = rng.permutation(1 + np.searchsorted(ends, np.arange(count), side="right"))
    parts[parts > len(sizes)] = 0
    if count < ends[-1] or len(set(parts) - {0}) < len(sizes):
        return None
    return parts


def _one_per_family(sample: Sample, rng: np.random.Generator) -> Sample:
    """Keep a random member of each family, from the class that has fewer so far."""
    labels, units = sample.labels, sample.units
    members = [rng.permutation(rows) for rows in pd.Series(units).groupby(units).indices.values()]
    kept, counts = np.zeros(len(labels), bool), [0, 0]
    for rows in sorted(members, key=lambda rows: len(set(labels[rows]))):
        row = min(rows, key=lambda row: counts[int(labels[row])])
        kept[row] = True
        counts[int(labels[row])] += 1
    return sample.without(
        pd.Series(~kept, sample.table.index), f"another of this {sample.groups} was taken"
    )


def _calipers(given: Sequence[str], values: pd.DataFrame) -> np.ndarray:
    limits = pd.Series(np.inf, values.columns)
    for item in map(str, given):
        name, _, text = item.rpartition("=")
        width = pd.to_numeric(text, errors="coerce")
        if not width >= 0:
            raise InputError(f"--caliper {item}: write age=3 (its own units) or 0.2 (deviations).")
        if name:
            limits[find_column(values, name, "--caliper (among the --on columns)")] = width
        else:
            limits = np.minimum(limits, width * values.std())
    return limits.to_numpy()


def _sizes(split: str | None) -> np.ndarray:
    """Return each sample's share, or its number of people."""
    sizes = pd.to_numeric(pd.Series((split or "1").split(",")), errors="coerce").to_numpy(float)
    if not ((sizes > 0).all() and (sizes.sum() <= 1 + 1e-9 or not (sizes % 2).any())):
        raise InputError(f"--split {split}: give shares such as 0.6,0.4, or even head counts.")
    return sizes


def _balance(
    sample: Sample, stages: dict[str, pd.DataFrame], values: pd.DataFrame, spread: np.ndarray
) -> pd.DataFrame:
    """Differences are in the pooled standard deviations from before matching, so they compare."""
    tables = []
    summary = sample.target
    assert isinstance(summary, TwoClasses)
    for stage, rows in stages.items():
        staged = values.loc[rows.index].to_numpy()
        labels = sample.target.labels(rows)
        columns = {
            "stage": stage,
            "column": values.columns,
            f"n_{summary.positive}": labels.sum(),
            f"n_{summary.negative}": (~labels).sum(),
            f"mean_{summary.positive}": staged[labels].mean(0),
            f"mean_{summary.negative}": staged[~labels].mean(0),
            "difference": standardised_difference(staged, labels, spread),
            "p": welch(staged[labels], staged[~labels])[2],
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)
