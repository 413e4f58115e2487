"""The work of `match`: read the people and the rules, have them paired, and write the table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from neurotrait.cohorts.selection import condition_column
from neurotrait.errors import InputError
from neurotrait.matching.balance import pooled_spread
from neurotrait.matching.balance_table import balance_table
from neurotrait.matching.dealing import SampleSizes
from neurotrait.matching.options import Matching, MatchOptions
from neurotrait.matching.search import Candidates, Dealt, balanced_samples, closest_pairs
from neurotrait.notes import Notes
from neurotrait.options import Table
from neurotrait.stats.strata import crossed
from neurotrait.storage.draft import write_table
from neurotrait.storage.folders import Cohort
from neurotrait.study.people.choosing import Choice, choose_sample
from neurotrait.study.people.sample import Sample
from neurotrait.tables.ids import ID
from neurotrait.tables.numbers import numbers, with_numbers
from neurotrait.tables.participants import find_column, join_tables, origin_of

_MOST_PEOPLE = 50_000
_ADDED_COLUMNS = ("pair", "sample")


def match_people(options: MatchOptions) -> Matching:
    """Build samples in which the two classes are alike in other respects, and write them."""
    notes = Notes()
    table = _read_people(options, notes)
    on = [find_column(table, name, "--on") for name in options.on]
    exact = [find_column(table, name, "--exact") for name in options.exact]
    before = _eligible_people(table, [*on, *exact], options)
    columns = {name: numbers(before.table, name, "--on", "use --exact") for name in on}
    values = pd.DataFrame(columns, before.table.index)
    spread = _spread(values, before.labels)

    rng = np.random.default_rng(options.seed)
    people = _one_per_family(before, rng) if before.groups else before
    # Among equally good partners, chance decides, not the order of the ids.
    order = rng.permutation(len(people.table))
    shuffled = people.take(order)
    shuffled_values = values.loc[shuffled.table.index].to_numpy(float)
    candidates = Candidates(
        columns=list(values.columns),
        values=shuffled_values,
        scaled=shuffled_values / np.where(spread > 0, spread, 1),
        labels=shuffled.labels,
        strata=crossed([people.codes(name) for name in exact], len(order))[order],
        calipers=_calipers(options.caliper, values),
        max_difference=options.max_difference,
    )
    sizes = SampleSizes.parse(options.split)
    closest = closest_pairs(candidates, sizes)
    dealt = balanced_samples(candidates, closest, sizes, rng)
    matched = _matched_table(shuffled.table, dealt)

    if len(dealt.pairs) < len(closest):
        given_up = shuffled.table[ID].iloc[np.setdiff1d(closest, dealt.pairs)]
        people = people.without(
            people.table[ID].isin(given_up), "their pair was dropped to balance the classes"
        )
        notes.add(
            f"{len(dealt.pairs):,} of {len(closest):,} possible pairs were kept, so that the "
            f"classes differ by at most {options.max_difference:g} standard deviations."
        )
    is_unmatched = ~people.table[ID].isin(matched[ID])
    people = people.without(is_unmatched, "no partner was found, or --split needs no more pairs")

    stages = _stages(before.table, matched, is_split=bool(options.split))
    balance = balance_table(stages, before.target, values, spread)
    matched = matched.reset_index(drop=True)
    write_table(matched, options.out, options.overwrite)
    return Matching(with_numbers(matched), balance, people.exclusions(), list(notes), options.out)


def _read_people(options: MatchOptions, notes: Notes) -> pd.DataFrame:
    """Join the tables, in the order of the ids."""
    if options.out.resolve() in [origin_of(source).resolve() for source in options.table]:
        raise InputError(f"--out {options.out} is the table being matched. Name a new file.")
    used_columns = [options.target, *options.on, *options.exact]
    if options.family:
        used_columns.append(options.family)
    used_columns += map(condition_column, options.where)
    sources = [_participants_table(source) for source in options.table]
    table = join_tables(sources, options.id_column, notes, options.codes, used_columns)
    return table.sort_values(ID, ignore_index=True)


def _participants_table(source: Table) -> Table:
    """Return a table as it is, or else a cohort's table of people."""
    if origin_of(source).is_dir():
        return Cohort.open(source).path / "participants.tsv"
    return source


def _eligible_people(table: pd.DataFrame, required: list[str], options: MatchOptions) -> Sample:
    """Keep those who meet the conditions, and have a class and every `required` column."""
    family = find_column(table, options.family, "--family") if options.family else None
    choice = Choice(target=options.target, where=options.where, required=required, groups=family)
    people = choose_sample(table, choice, Notes())
    if len(people.table) > _MOST_PEOPLE:
        raise InputError(
            f"{origin_of(options.table[0])} has {len(people.table):,} people; the limit for "
            f"matching is {_MOST_PEOPLE:,}."
        )
    return people


def _spread(values: pd.DataFrame, labels: np.ndarray) -> np.ndarray:
    """Return the standard deviation in which each column's difference is stated."""
    within_classes = pooled_spread(values.to_numpy(float), labels)
    # A column that is constant in each class can still differ between them.
    return np.where(within_classes > 0, within_classes, values.std().to_numpy(float))


def _one_per_family(people: Sample, rng: np.random.Generator) -> Sample:
    """Keep a random member of each family, from the class that has fewer so far."""
    labels, units = people.labels, people.units
    rows_by_family = pd.Series(units).groupby(units).indices
    families = [rng.permutation(rows) for rows in rows_by_family.values()]
    # Families of one class leave no choice, so they go first, and the others can make up for them.
    families.sort(key=lambda rows: len(set(labels[rows])))

    is_kept = np.zeros(len(labels), bool)
    n_kept = dict.fromkeys(np.unique(labels), 0)
    for rows in families:
        chosen = min(rows, key=lambda row: n_kept[labels[row]])
        is_kept[chosen] = True
        n_kept[labels[chosen]] += 1
    is_relative = pd.Series(~is_kept, people.table.index)
    return people.without(is_relative, f"another person with the same {people.groups} was chosen")


def _calipers(typed: Sequence[str], values: pd.DataFrame) -> np.ndarray:
    """Read `--caliper` as the widest gap within a pair, for each column and in its units."""
    calipers = pd.Series(np.inf, values.columns)
    for item in typed:
        name, _, text = item.rpartition("=")
        width = pd.to_numeric(text, errors="coerce")
        if np.isnan(width) or width < 0:
            raise InputError(
                f"--caliper {item}: write age=3 for a width in that column's own units, or 0.2 for "
                "a width in standard deviations."
            )
        if name:
            calipers[find_column(values, name, "--caliper (among the --on columns)")] = width
        else:
            calipers = np.minimum(calipers, width * values.std())
    return calipers.to_numpy()


def _matched_table(candidates: pd.DataFrame, dealt: Dealt) -> pd.DataFrame:
    """Return the samples' people, pair by pair, with the columns `pair` and `sample` made anew."""
    pairs, samples = dealt.without_spares()
    outdated = [name for name in candidates if name.casefold() in _ADDED_COLUMNS]
    matched = candidates.iloc[pairs.ravel()].drop(columns=outdated)
    pair_numbers = np.arange(1, len(pairs) + 1)
    return matched.assign(pair=pair_numbers.repeat(2), sample=samples.repeat(2))


def _stages(
    before: pd.DataFrame, matched: pd.DataFrame, *, is_split: bool
) -> dict[str, pd.DataFrame]:
    """Name the sets of people whose balance is shown."""
    stages = {"before": before, "after": matched}
    if is_split:
        for number, people in matched.groupby("sample"):
            stages[f"sample {number}"] = people
    return stages
