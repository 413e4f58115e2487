"""What a study controls unasked, and what it cannot control though it was asked to."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from neurotrait.errors import counted
from neurotrait.notes import Notes
from neurotrait.stats.confounding import UNEVEN_R, Variable, association
from neurotrait.stats.permutations import can_move
from neurotrait.stats.strata import crossed, linked
from neurotrait.study.people.sample import NEAR_COPY_OF, Covariate, Sample
from neurotrait.tables.ids import ID
from neurotrait.tables.measures import days_of, family_column, site_column
from neurotrait.tables.numbers import PLACE


def with_default_controls(
    sample: Sample, blocks: str | None, groups: str | None, ignored: Sequence[str]
) -> Sample:
    """Make a recognised site column the blocks, and a recognised family column the groups.

    `blocks` and `groups` are the options as typed. The default holds where the sample has no
    such column, unless the option is `none`. People with no site form a block of their own.
    """
    taken = {name.casefold() for name in (*ignored, sample.target.column)}
    columns = sample.table[[name for name in sample.table if name.casefold() not in taken]]
    # If the target is itself a site, another column of sites most likely names the same ones.
    if sample.blocks is None and not is_off(blocks) and not PLACE.fullmatch(sample.target.column):
        controlled = [*sample.block_columns, *sample.inseparable]
        site = site_column(columns.drop(columns=controlled, errors="ignore"))
        if site:
            sample = replace(sample, blocks=site, by_default=(*sample.by_default, "blocks"))
    if sample.groups is None and not is_off(groups):
        # Relatives whom a condition left out may be in a test cohort.
        family = family_column(sample.everyone.filter(columns.columns))
        if family:
            sample = replace(sample, groups=family, by_default=(*sample.by_default, "groups"))
    return sample


def is_off(typed: str | None) -> bool:
    """Whether the user gave `none` for `--blocks` or `--groups`."""
    return typed is not None and typed.casefold() == "none"


def with_near_copies(
    sample: Sample, pairs: Sequence[tuple[str, str]], cohort: str, notes: Notes
) -> Sample:
    """Put each pair of ids, whose data are nearly the same, in one unit."""
    if not pairs:
        return sample
    ids = pd.Index(np.unique(pairs))
    first, second = (ids.get_indexer(side) for side in zip(*pairs, strict=True))
    first_of_set = ids.to_series().groupby(linked(len(ids), first, second)).transform("first")
    notes.add(
        f"In the cohort {cohort}, {counted(len(ids), 'person')} have data that are near copies of "
        "another person's, as with twins or one person under two ids. Each such set of people was "
        "treated as one family, and never split.",
        about=ids,
    )
    return sample.with_column(NEAR_COPY_OF, sample.table[ID].map(first_of_set).astype("str"))


def with_one_fold_each(sample: Sample) -> Sample:
    """Keep each family or set of near copies that the study found at one `--leave-out` site."""
    assert sample.leave_out is not None
    sites = pd.Series(sample.codes(sample.leave_out))
    is_elsewhere = sites != sites.groupby(sample.units).transform("first")
    # A person, or a group that the user named, at two sites is refused instead.
    has_one_site = sites.groupby(sample.stated_units).transform("nunique") == 1
    reason = f"has a relative or a near copy at another {sample.leave_out}"
    return sample.without_relatives((is_elsewhere & has_one_site).to_numpy(), reason)


def without_inseparable_adjustments(sample: Sample, notes: Notes) -> Sample:
    """Give up removing a column from the features, if that would remove the target itself."""
    fitted_by_value = [
        name
        for name, kind in sample.adjust.items()
        if kind == Covariate.CATEGORY or sample.codes(name).max() == 1
    ]
    if sample.harmonise:
        fitted_by_value.append(sample.harmonise)
    labels = pd.Series(sample.labels)
    for name in dict.fromkeys(fitted_by_value):
        if (labels.groupby(sample.codes(name)).nunique() > 1).any():
            continue
        notes.add(
            f"The features were not adjusted for {name}. Each of its values has only one class of "
            f"{sample.target.column}, so removing it would remove the trait too."
        )
        sample = replace(
            sample,
            adjust={other: kind for other, kind in sample.adjust.items() if other != name},
            harmonise=None if sample.harmonise == name else sample.harmonise,
            inseparable=(*sample.inseparable, name),
        )
    return sample


def with_possible_blocks(sample: Sample, *, is_training: bool = False) -> Sample:
    """Give up each block column within which no label could move. The verdict then names it.

    In a training sample, also choose the sites within which features are standardised.
    """
    cases = sample.cases()
    if sample.split:
        cases = cases.take(cases.set_aside)
    labels, units = cases.labels, cases.units
    blocks = np.zeros(len(labels), int)
    for name in sample.block_columns:
        finer = crossed([blocks, cases.codes(name)], len(labels))
        if can_move(labels, units, finer):
            blocks = finer
        elif finer.max() > blocks.max():
            sample = replace(sample, inseparable=(*sample.inseparable, name))
    if is_training:
        return replace(sample, standardised_within=_uneven_sites(sample))
    return sample


def _uneven_sites(sample: Sample) -> tuple[str, ...]:
    """Name the columns of sites, if a model could gain by telling the sites apart.

    It would then learn the sites in place of the trait, and score too low within them. Permuting
    within sites keeps each one's mix of labels, so every labelling would choose alike.
    """
    if sample.harmonise or sample.leave_out:  # the user has chosen how to treat the sites
        return ()
    sites = dict.fromkeys([sample.pool, sample.blocks])
    names = [name for name in sample.block_columns if name in sites and name not in sample.adjust]
    names = [name for name in names if not days_of(sample.table[name]).count()]
    learners = sample.cases().take(~sample.cases().set_aside)
    if not names or learners.table.empty:
        return ()
    codes = crossed([learners.codes(name) for name in names], len(learners.table))
    if pd.Series(learners.labels).groupby(codes).nunique().max() == 1:
        return ()  # removing the sites would remove the trait
    strength = association(Variable(codes.astype(float), is_number=False), learners.labels[None])
    return tuple(names) if strength[0] >= UNEVEN_R else ()
