"""From a participants table and a command's options to a sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from neurotrait.cohorts.selection import Selection, condition_column, select_everyone, select_listed
from neurotrait.errors import InputError, counted, listing
from neurotrait.notes import Notes
from neurotrait.options import Table
from neurotrait.study.people.controls import is_off
from neurotrait.study.people.sample import TEST_SET_NAMES, Covariate, Sample, split_column
from neurotrait.study.targets import choose_target
from neurotrait.tables.codes import Meanings, is_known, value_keys
from neurotrait.tables.ids import ID
from neurotrait.tables.measures import age_of
from neurotrait.tables.numbers import (
    AS_CATEGORY,
    AS_NUMBER,
    PLACE,
    column_of,
    has_numbers,
    numbers,
    refuse_unclear_numbers,
)
from neurotrait.tables.participants import find_column, has_column

_TRAINING_SET_NAMES = ("train", "training")


@dataclass(frozen=True, kw_only=True)
class Choice:
    """Whom to keep, and the columns that play a part, as the user typed them. See `Sample`."""

    target: str
    positive: str | None = None
    where: Sequence[str] = ()
    participants: Table | None = None
    adjust: Sequence[str] = ()
    groups: str | None = None
    blocks: str | None = None
    harmonise: str | None = None
    leave_out: str | None = None
    pool: str | None = None
    required: Sequence[str] = ()
    """Further columns in which everyone must have a value, as the table spells them."""
    checked: Sequence[str] = ()
    """The columns of `--by` and `--confound`."""

    @property
    def used_columns(self) -> list[str]:
        """The columns on which a `--participants` table must agree with the cohort's."""
        roles = [self.target, self.groups, self.blocks, self.harmonise, self.leave_out, self.pool]
        typed = [*roles, *self.adjust, *self.checked, "split"]
        return [column_of(name) for name in typed if name] + list(map(condition_column, self.where))


def choose_sample(
    table: pd.DataFrame,
    choice: Choice,
    notes: Notes,
    *,
    codes: Mapping[str, Meanings] | None = None,
    like: Sample | None = None,
) -> Sample:
    """Narrow a table to the people who can be analysed, recording why each of the others goes.

    `codes` are those that the cohort was prepared with. A test cohort's sample is `like` the
    training one: it has the same target.
    """
    if choice.participants is None:
        people = select_everyone(table)
    else:
        people = select_listed(table, choice.participants, choice.used_columns, codes or {}, notes)
    people = people.meeting(choice.where)

    column = find_column(people.table, choice.target, "--target")
    groups = _find_if_named(people, _unless_off(choice.groups), "--groups")
    blocks = _find_if_named(people, _unless_off(choice.blocks), "--blocks")
    harmonise = _find_if_named(people, choice.harmonise, "--harmonise")
    leave_out = _find_if_named(people, choice.leave_out, "--leave-out")
    pool = _find_if_named(people, choice.pool, "--pool")
    adjusted = {
        find_column(people.table, column_of(typed), "--adjust"): typed for typed in choice.adjust
    }
    adjustments = [("--adjust", name) for name in adjusted]
    for option, name in [*adjustments, ("--blocks", blocks), ("--harmonise", harmonise)]:
        if name == column:
            raise InputError(f"{option} {column} would remove the target. Name another column.")
    for name in [column, *adjusted, groups, blocks, harmonise, leave_out, pool, *choice.required]:
        if name:
            people = people.having(name)

    if like is None:
        people, target = choose_target(people, column, choice.positive, notes)
    else:
        people, target = like.target.in_test_cohort(people, column)
    if groups:
        _check_one_group_each(people.table, groups)
    sample = Sample(
        table=people.table,
        everyone=people.everyone,
        excluded=people.excluded,
        conditions=people.conditions,
        target=target,
        adjust={name: _covariate_kind(people, name, typed) for name, typed in adjusted.items()},
        groups=groups,
        blocks=blocks,
        harmonise=harmonise,
        leave_out=leave_out,
        pool=pool,
    )
    _note_unread_ages(sample.table, notes)
    return sample


def choose_new_people(table: pd.DataFrame, where: Sequence[str], training: Sample) -> Sample:
    """Choose the people to predict for. They need the adjusted columns, but not the target."""
    people = select_everyone(table).meeting(where)
    target = training.target
    if has_column(table, target.column):
        target = replace(target, column=find_column(table, target.column, ""))
    harmonise = _find_if_named(people, training.harmonise, "")
    if harmonise:
        people = people.having(harmonise)
    adjust = {}
    for name, kind in training.adjust.items():
        column = find_column(table, name, "The study adjusts for")
        people = people.having(column)
        adjust[column] = kind
    return Sample(
        table=people.table,
        everyone=table,
        excluded=people.excluded,
        target=target,
        adjust=adjust,
        harmonise=harmonise,
    )


def with_given_split(sample: Sample) -> Sample:
    """Follow the table's `split` column, if it marks both training and test rows."""
    column = split_column(sample.table)
    if column is None:
        return sample
    cells = sample.table[column].str.casefold()
    if sample.pool:  # a member that has no test set of its own is all for training
        member_has_none = cells.isna().groupby(sample.table[sample.pool]).transform("all")
        cells = cells.mask(member_has_none, "train")
    is_test = cells.isin(TEST_SET_NAMES)
    is_training = cells.isin(_TRAINING_SET_NAMES)
    if is_test.all() or not is_test.any():
        return sample
    if not is_training.any():
        raise InputError(
            f"The column {column} marks a test set, but marks nobody as train. Write train for the "
            "people to train on."
        )

    sample = sample.without(~is_test & ~is_training, f"{column} is neither train nor eval or test")
    sample = replace(sample, split=column)
    set_aside, units = sample.set_aside, sample.stated_units
    is_on_both_sides = np.isin(units, np.intersect1d(units[set_aside], units[~set_aside]))
    if is_on_both_sides.any():
        raise InputError(
            f"The column {column} puts the same people or groups in both the training and the "
            f"test set: {listing(sample.table[ID][is_on_both_sides].unique())}. Put each in one."
        )
    is_related = np.isin(sample.units, sample.units[set_aside]) & ~set_aside
    return sample.without_relatives(is_related, "has a relative or a near copy in the test set")


def _unless_off(typed: str | None) -> str | None:
    return None if is_off(typed) else typed


def _find_if_named(people: Selection, typed: str | None, option: str) -> str | None:
    return find_column(people.table, typed, option) if typed else None


def _check_one_group_each(table: pd.DataFrame, groups: str) -> None:
    """Refuse a person with rows in two groups, who would be on both sides of a split."""
    n_groups = value_keys(table[groups]).groupby(table[ID]).nunique()
    divided = n_groups.index[n_groups > 1]
    if len(divided):
        raise InputError(
            f"--groups {groups}: the rows of {listing(divided, 3)} differ in that column, so one "
            "person would be in several groups. Name a column with one value for each person."
        )


def _covariate_kind(people: Selection, column: str, typed: str) -> Covariate:
    """Decide how to read an adjusted column, and ask if both readings are plausible."""
    if typed.endswith(AS_NUMBER):
        kind = Covariate.NUMBER
    elif typed.endswith(AS_CATEGORY) or PLACE.fullmatch(column):
        kind = Covariate.CATEGORY
    else:
        refuse_unclear_numbers(people.everyone[column], "--adjust")
        kind = Covariate.NUMBER if has_numbers(people.table[column]) else Covariate.CATEGORY
    if kind == Covariate.NUMBER:
        numbers(people.table, column)  # refuses text among them
    return kind


def _note_unread_ages(table: pd.DataFrame, notes: Notes) -> None:
    """Note ages such as `89+`. They stop only a study that uses age, but they lower its mean."""
    ages = age_of(table)
    if ages.name is None:
        return
    cells = table[ages.name]
    is_unread = ages.isna() & is_known(cells)
    if is_unread.any():
        people = counted(table[ID][is_unread].nunique(), "person")
        notes.add(
            f"The column {ages.name} is not a plain number for {people}, so the mean age leaves "
            "them out.",
            about=cells[is_unread].unique(),
        )
