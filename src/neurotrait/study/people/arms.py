"""The arms of a study: its training cohort and its test cohorts, each with its sample."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pandas as pd

from neurotrait.cohorts.origins import coding_pairs, refuse_unexplained, refuse_unexplained_in_pool
from neurotrait.cohorts.overlap import (
    SameData,
    Subset,
    are_a_few_lookalikes,
    refuse_shared,
    shared_people,
)
from neurotrait.cohorts.selection import condition_column
from neurotrait.errors import InputError, counted, listing
from neurotrait.notes import Notes
from neurotrait.storage.folders import Cohort
from neurotrait.storage.kinds import COHORT_OF_STUDY, Kind
from neurotrait.study.options import SampleOptions
from neurotrait.study.people.choosing import Choice, choose_sample, with_given_split
from neurotrait.study.people.controls import (
    is_off,
    with_default_controls,
    with_near_copies,
    with_one_fold_each,
    with_possible_blocks,
    without_inseparable_adjustments,
)
from neurotrait.study.people.sample import Sample
from neurotrait.tables.ids import ID
from neurotrait.tables.measures import site_column
from neurotrait.tables.numbers import as_floats, is_amount
from neurotrait.tables.participants import COHORT, find_column, has_column


@dataclass(frozen=True, kw_only=True)
class DataKind:
    """What choosing a study's people must know of its kind of brain data."""

    study_kind: Kind
    same_data: SameData
    near_copies: Callable[[Subset, np.ndarray], Sequence[tuple[str, str]]]
    """Takes some people and each one's site, and pairs the ids whose data are nearly the same."""
    measured: Callable[[Cohort], pd.DataFrame]
    """Gives what `prepare` measured, with a row for each of the cohort's `people`."""

    @property
    def cohort_kind(self) -> Kind:
        """The kind of cohort that its studies are made from."""
        return COHORT_OF_STUDY[self.study_kind]


class Role(StrEnum):
    """What a study does with a cohort."""

    TRAINING = "training"
    """Its people train the models, and are scored by those that they did not train."""
    TEST = "test"
    """Its people are only scored."""


@dataclass(frozen=True, eq=False)
class Arm:
    """A cohort, the people of it whom a study uses, and what it uses them for."""

    role: Role
    cohort: Cohort
    sample: Sample

    @property
    def name(self) -> str:
        """The name of the cohort's folder."""
        return self.cohort.name

    @property
    def suffix(self) -> str:
        """What the names of its columns end in, in tables that hold every arm."""
        return f"_{self.name}" if self.role == Role.TEST else ""

    @property
    def subset(self) -> Subset:
        """Its people, for code that has no need of their labels."""
        table, groups = self.sample.table, self.sample.groups
        if groups:  # having no family is nothing that a training and a test person share
            known_groups = table[groups].where(
                self.sample.is_in_a_group(groups), f"unknown in {self.role}"
            )
            table = table.assign(**{groups: known_groups})
        return Subset(self.cohort, table, groups)


@dataclass(frozen=True)
class Arms:
    """All the arms of a study. Iterating gives the training arm first."""

    training: Arm
    tests: tuple[Arm, ...] = ()

    def __iter__(self) -> Iterator[Arm]:
        return iter((self.training, *self.tests))


def choose_arms(
    kind: DataKind, options: SampleOptions, checked: Sequence[str], notes: Notes
) -> Arms:
    """Open a study's cohorts and choose their people, so that nobody is in two roles.

    `checked` are the columns of `--by` and `--confound`.
    """
    cohort = Cohort.open(options.cohort, kind.cohort_kind)
    training = _training_arm(kind, cohort, options, checked, notes)
    tests = [
        _test_arm(kind, Cohort.open(path, kind.cohort_kind), options, training, notes)
        for path in options.test
    ]
    for condition in options.test_where:
        if not any(has_column(test.sample.table, condition_column(condition)) for test in tests):
            raise InputError(f"--test-where {condition}: no --test cohort has that column.")
    names = [test.name for test in tests]
    if len(set(names)) < len(names):
        raise InputError(f"Test cohorts need folders of different names, but are {listing(names)}.")

    arms = _separated(Arms(training, tuple(tests)), options.drop_shared, kind.same_data, notes)
    training = arms.training
    if training.sample.leave_out:
        training = replace(training, sample=with_one_fold_each(training.sample))
    else:
        training = replace(training, sample=with_given_split(training.sample))
    # The people are now settled, and with them whether the labels vary within the sites.
    training, *tests = (
        replace(arm, sample=with_possible_blocks(arm.sample, is_training=arm is training))
        for arm in (training, *arms.tests)
    )
    return Arms(training, tuple(tests))


def with_measures(kind: DataKind, cohort: Cohort) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return a cohort's table with what `prepare` measured, and the names of those columns.

    A measure that is the same for everyone is left out.
    """
    table = cohort.people
    names = []
    for name, values in kind.measured(cohort).items():
        if values.nunique() < 2:
            continue
        if has_column(table, name) and not _holds(table[find_column(table, name, "")], values):
            name = f"{name}_measured"  # the user has a column of that name
        if not has_column(table, name):
            table = table.assign(**{name: _as_text(values)})
        names.append(find_column(table, name, ""))
    return table, tuple(names)


def _holds(cells: pd.Series, values: pd.Series) -> bool:
    """Whether a column of the table is a measure that `prepare` put there."""
    if values.dtype != float:
        return cells.equals(values)
    return np.allclose(as_floats(cells), values, rtol=1e-4, equal_nan=True)


def _as_text(values: pd.Series) -> pd.Series:
    if values.dtype != float:
        return values
    return values.map("{:.6g}".format, na_action="ignore").astype("str")


def with_batch_column(table: pd.DataFrame, harmonise: str | None, cohort: Cohort) -> pd.DataFrame:
    """Add the `--harmonise` column if the table lacks it, so that the cohort is one batch."""
    if harmonise is None or has_column(table, harmonise):
        return table
    return table.assign(**{harmonise: cohort.name})


def _training_arm(
    kind: DataKind, cohort: Cohort, options: SampleOptions, checked: Sequence[str], notes: Notes
) -> Arm:
    table, measured = with_measures(kind, cohort)
    if options.harmonise and options.harmonise.casefold() == COHORT:
        table = with_batch_column(table, COHORT, cohort)
    choice = Choice(
        target=options.target,
        positive=options.positive,
        where=options.where,
        participants=options.participants,
        adjust=options.adjust,
        groups=options.groups,
        blocks=options.blocks,
        harmonise=options.harmonise,
        leave_out=options.leave_out,
        pool=COHORT if cohort.is_pool else None,
        checked=checked,
    )
    codes = None if cohort.is_pool else cohort.manifest["options"]["codes"]
    sample = choose_sample(table, choice, notes, codes=codes)
    _check_codes_within_pool(cohort, sample, options.where)
    sample = without_inseparable_adjustments(replace(sample, measured=measured), notes)
    return Arm(Role.TRAINING, cohort, _controlled(kind, cohort, sample, options, notes))


def _controlled(
    kind: DataKind, cohort: Cohort, sample: Sample, options: SampleOptions, notes: Notes
) -> Sample:
    """Add the controls that the user neither named nor turned off."""
    sample = with_default_controls(sample, options.blocks, options.groups, options.ignore)
    if is_off(options.groups):
        return sample
    site = site_column(sample.table)
    sites = sample.codes(site) if site else np.zeros(len(sample.table), int)
    pairs = kind.near_copies(Subset(cohort, sample.table), sites)
    return with_near_copies(sample, pairs, cohort.name, notes)


def _test_arm(
    kind: DataKind, cohort: Cohort, options: SampleOptions, training: Arm, notes: Notes
) -> Arm:
    """Choose a test cohort's people. Conditions and roles apply only if it has their columns."""
    # A copy of the training cohort has the same data, but may have another table.
    if cohort.path.samefile(training.cohort.path):
        table, measured = training.sample.everyone, training.sample.measured
    else:
        table, measured = with_measures(kind, cohort)
    where = options.test_where
    table = with_batch_column(table, training.sample.harmonise, cohort)

    def if_present(column: str | None) -> str | None:
        return column if column and has_column(table, column) else None

    conditions = [condition for condition in where if if_present(condition_column(condition))]
    choice = Choice(
        target=training.sample.target.column,
        where=conditions,
        adjust=training.sample.adjust_as_typed,
        groups=if_present(options.groups),
        # One model scores them all, so what was left out in training is only a block here.
        blocks=if_present(options.blocks) or if_present(training.sample.leave_out),
        harmonise=training.sample.harmonise,
        pool=COHORT if cohort.is_pool else if_present(training.sample.pool),
    )
    try:
        sample = choose_sample(table, choice, notes, like=training.sample)
        _check_codes_within_pool(cohort, sample, conditions)
        _check_codes_as_in_training(cohort, sample, training)
        sample = _given_test_set(replace(sample, measured=measured))
    except InputError as error:
        raise InputError(f"Test cohort {cohort.name}: {error}") from None

    absent = [condition_column(condition) for condition in where if condition not in conditions]
    if absent:
        notes.add(
            f"The test cohort {cohort.name} has no column {listing(absent)}, so that condition of "
            "--test-where was not applied to it."
        )
    sample = _with_families_of(training.sample, sample)
    return Arm(Role.TEST, cohort, _controlled(kind, cohort, sample, options, notes))


def _with_families_of(training: Sample, test: Sample) -> Sample:
    """Use the training cohort's family column, though too few test people may show it to be one."""
    family = training.groups
    if not family or "groups" not in training.by_default or not has_column(test.table, family):
        return test
    return replace(test, groups=find_column(test.table, family, ""), by_default=("groups",))


def _given_test_set(sample: Sample) -> Sample:
    """Narrow a test cohort to the test set that its own `split` column marks, if it has one."""
    sample = with_given_split(sample)
    if sample.split is None:
        return sample
    sample = sample.without(~sample.set_aside, "not in the cohort's own test set")
    if not sample.target.varies(sample.labels):
        raise InputError(
            f"The test set in the column {sample.split} has one class of {sample.target.column}."
        )
    return replace(sample, split=None)


def _separated(arms: Arms, drop_from: str | None, same_data: SameData, notes: Notes) -> Arms:
    """Refuse the people who are in two roles, or remove them from the side that the user chose.

    Removing someone can bring a second scan of them to light, so the search is repeated until it
    finds nobody.
    """
    training = arms.training
    tests = {test.name: test for test in arms.tests}
    n_removed: Counter[tuple[str, str]] = Counter()
    found_someone = True
    while found_someone:
        found_someone = False
        for name, test in tests.items():
            shared = shared_people(training.subset, test.subset, same_data, notes)
            if not shared:
                continue
            found_someone = True
            if drop_from is None and are_a_few_lookalikes(shared, test.subset):
                ids = _with_relatives(test.sample, {pair.test_id for pair in shared})
                tests[name] = _without_shared(test, ids, f"{training.name}, to judge by the data")
                notes.add(
                    f"The data of {counted(len(ids), 'person')} in the test cohort {name} are so "
                    "like those of people in the training set that they may be the same people. "
                    "They were not scored.",
                    about=sorted(ids),
                )
            elif drop_from == Role.TRAINING:
                ids = _with_relatives(training.sample, {pair.training_id for pair in shared})
                n_removed[training.name, name] += len(ids)
                training = _without_shared(training, ids, name)
            elif drop_from == Role.TEST:
                ids = _with_relatives(test.sample, {pair.test_id for pair in shared})
                n_removed[name, training.name] += len(ids)
                tests[name] = _without_shared(test, ids, training.name)
            else:
                refuse_shared(name, shared, _how_to_separate(training.sample))
    for (name, other_name), count in n_removed.items():
        notes.add(
            f"The study removed {counted(count, 'person')} from the cohort {name}, because they or "
            f"their relatives are also in {other_name}."
        )
    return Arms(training, tuple(tests.values()))


def _how_to_separate(training: Sample) -> str:
    fix = (
        "Keep them apart with --where and --test-where, or remove them with --drop-shared "
        "training or --drop-shared test."
    )
    if "groups" in training.by_default:
        fix += f" The column {training.groups} was taken for families."
        fix += " If that is wrong, give --groups none."
    return fix


def _with_relatives(sample: Sample, ids: set[str]) -> set[str]:
    """Add everyone in these people's groups. The other cohort may not record the groups."""
    units = sample.units
    is_named = sample.table[ID].isin(ids).to_numpy()
    return set(sample.table[ID][np.isin(units, units[is_named])])


def _without_shared(arm: Arm, ids: set[str], other_name: str) -> Arm:
    sample = arm.sample.without(arm.sample.table[ID].isin(ids), f"also in {other_name}")
    if not sample.target.varies(sample.labels):
        raise InputError(f"--drop-shared {arm.role} leaves fewer than two classes in {arm.name}.")
    return replace(arm, sample=sample)


def _check_codes_as_in_training(cohort: Cohort, sample: Sample, training: Arm) -> None:
    """Refuse columns whose bare codes may mean other things than in the training cohort."""
    pairs = coding_pairs(training.cohort, cohort)
    for name in [training.sample.target.column, *training.sample.coded_covariates]:
        cells = sample.table[find_column(sample.table, name, "")]
        refuse_unexplained(cells, pairs, [training.name, cohort.name], training.sample.table[name])


def _check_codes_within_pool(cohort: Cohort, sample: Sample, where: Sequence[str]) -> None:
    """Refuse columns whose bare codes may mean other things in a pool's other members."""
    if not cohort.is_pool:
        return
    table = sample.everyone[sample.everyone[COHORT].isin(sample.table[COHORT])]
    selecting = [find_column(table, condition_column(condition), "--where") for condition in where]
    pooled_columns = cohort.people.columns
    used = [sample.target.column, *sample.coded_covariates, *sample.within.values(), *selecting]
    for name in used:
        # A column of the --participants table has one author, and a condition may name amounts.
        selects_amounts = name in selecting and is_amount(name)
        if name in pooled_columns and not selects_amounts:
            refuse_unexplained_in_pool(table[name], table[COHORT], cohort)
