"""Each arm's covariates and batches: what `--adjust` and `--harmonise` remove from features."""

import numpy as np
import pandas as pd

from neurotrait.cohorts.origins import coding_pairs, sources_of, unexplained
from neurotrait.errors import InputError, counted
from neurotrait.notes import Notes
from neurotrait.stats.nuisance import FEWEST_IN_BATCH, Nuisance, person_keys
from neurotrait.storage.folders import Cohort, Study
from neurotrait.study.people.arms import Arm
from neurotrait.study.people.sample import Covariate, Sample
from neurotrait.tables.codes import value_keys
from neurotrait.tables.ids import ID
from neurotrait.tables.numbers import numbers
from neurotrait.tables.participants import COHORT, find_column, has_column

FEWEST_AT_NEW_SITE = 20
_ONLY_FOR_GROUPS = (
    "The accuracy there applies to groups with the same proportions of the classes, not to "
    "people who are scored one at a time."
)


def nuisance_in_training(sample: Sample) -> Nuisance:
    """Return what to remove from the training people."""
    if sample.harmonise is None:
        return _nuisance(sample, sample, Notes())
    return _nuisance(sample, sample, Notes(), _batches(sample, sample.harmonise))


def note_sites_without_training(sample: Sample, notes: Notes) -> None:
    """Say so if a `split` column sets nearly all of a harmonised site aside."""
    if sample.harmonise and len(_batches_without_training(sample, sample.harmonise)):
        notes.add(
            f"With --harmonise {sample.harmonise}, any {sample.harmonise} with fewer than "
            f"{FEWEST_IN_BATCH} people in the training set was standardised with its test set "
            f"included. {_ONLY_FOR_GROUPS}"
        )


def nuisance_in_test_cohort(test: Arm, training_arm: Arm, notes: Notes) -> Nuisance:
    """Return what to remove from a test cohort, whose batches are standardised by themselves."""
    sample, training = test.sample.cases(), training_arm.sample.cases()
    if sample.harmonise is None:
        shares_sites = _share_a_source(training_arm.cohort, test.cohort)
        return _nuisance(sample, training, notes, shares_sites=shares_sites)
    batches = -1 - _batches(sample, sample.harmonise)  # codes that no training batch has
    notes.add(
        f"With --harmonise {sample.harmonise}, the people of a test cohort were standardised among "
        f"themselves. {_ONLY_FOR_GROUPS}"
    )
    return _nuisance(sample, training, notes, batches)


def nuisance_in_new_people(new: Arm, study: Study, training: Sample, notes: Notes) -> Nuisance:
    """Return what to remove from the people who are given to `predict`.

    People of a training site are standardised as its training people were. A site that the study
    never saw can only be standardised by itself, which removes whatever its people have in common.
    """
    column, table = new.sample.harmonise, new.sample.table
    if column is None or training.harmonise is None:
        shares_sites = _share_a_source(study, new.cohort)
        return _nuisance(new.sample, training, notes, shares_sites=shares_sites)
    training_sites = pd.factorize(value_keys(training.table[training.harmonise]))[1]
    batches = training_sites.get_indexer(_sites_as_in_training(new, column, study))
    batches[np.isin(batches, _batches_without_training(training, training.harmonise))] = -1
    new_sites = table[batches < 0].groupby(value_keys(table[column]))
    for number, (_, people) in enumerate(new_sites):
        _check_new_site(people, column, new.sample, training)
        batches[table.index.isin(people.index)] = -1 - number
        notes.add(
            f"The study was not trained on {column} {people[column].iloc[0]}, so the people there "
            "were standardised among themselves. Their predictions are valid only if the classes "
            "occur there in about the same proportions as in the training set."
        )
    return _nuisance(new.sample, training, notes, batches)


def _nuisance(
    sample: Sample,
    training: Sample,
    notes: Notes,
    batches: np.ndarray | None = None,
    *,
    shares_sites: bool = True,
) -> Nuisance:
    keys = person_keys(name.encode() for name in sample.table[ID])
    sites = None
    if training.standardised_within:
        sites = _training_sites(sample, training) if shares_sites else np.full(len(keys), -1)
    return Nuisance(_covariates(sample, training, notes), batches, keys, sites=sites)


def _share_a_source(training: Cohort | Study, other: Cohort) -> bool:
    """Whether equal names of sites are the same sites. Every cohort may have a site 1."""
    return not set(sources_of(training).values()).isdisjoint(sources_of(other).values())


def _training_sites(sample: Sample, training: Sample) -> np.ndarray:
    """Return the code that each person's site has among the training people, or -1.

    A site with only one class gets -1 too, since removing its mean would remove the trait.
    """
    columns = training.standardised_within
    if not all(has_column(sample.table, name) for name in columns):
        return np.full(len(sample.table), -1)

    def sites_of(table: pd.DataFrame) -> pd.MultiIndex:
        keys = [table[find_column(table, name, "")] for name in columns]
        return pd.MultiIndex.from_arrays([value_keys(cells).fillna("") for cells in keys])

    learners = training.take(~training.set_aside)
    codes, sites = sites_of(learners.table).factorize()
    n_labels = pd.Series(learners.labels).groupby(codes).nunique().to_numpy()
    return sites[n_labels > 1].get_indexer(sites_of(sample.table))


def _covariates(sample: Sample, training: Sample, notes: Notes) -> np.ndarray:
    """Return the adjusted columns as (people, numbers), with indicators of the categories."""
    columns = [np.empty((len(sample.table), 0))]
    # The two tables may spell a column's name differently.
    for name, training_name in zip(sample.adjust, training.adjust, strict=True):
        if training.adjust[training_name] == Covariate.NUMBER:
            columns.append(numbers(sample.table, name).to_numpy()[:, None])
        else:
            columns.append(_indicators(sample.table[name], training.table[training_name], notes))
    return np.hstack(columns)


def _indicators(cells: pd.Series, training_cells: pd.Series, notes: Notes) -> np.ndarray:
    """Return (people, training's categories). Someone in none of them gets the training mean."""
    training_codes, categories = pd.factorize(value_keys(training_cells))
    codes = categories.get_indexer(value_keys(cells))
    indicators = (codes[:, None] == np.arange(len(categories))).astype(float)
    is_unseen = codes < 0
    if is_unseen.any():
        indicators[is_unseen] = np.bincount(training_codes) / len(training_codes)
        notes.add(
            f"Some values of {cells.name} do not occur in the training set, so the features of "
            f"the people who have them were not adjusted for {cells.name}.",
            about=cells[is_unseen].unique(),
        )
    return indicators


def _batches(sample: Sample, column: str) -> np.ndarray:
    """Return each person's batch, and refuse one that is too small to be standardised."""
    batches = sample.codes(column)
    sizes = np.bincount(batches)
    if sizes.min() < FEWEST_IN_BATCH:
        smallest = sample.table[column][batches == sizes.argmin()].iloc[0]
        raise InputError(
            f"--harmonise {column}: {smallest} has {counted(sizes.min(), 'person')}, but needs "
            f"{FEWEST_IN_BATCH} to be standardised by itself. Leave it out."
        )
    return batches


def _batches_without_training(sample: Sample, column: str) -> np.ndarray:
    """Return the codes of the batches in which too few people train to standardise them by."""
    n_training = np.bincount(sample.codes(column), ~sample.set_aside)
    return np.flatnonzero(n_training < FEWEST_IN_BATCH)


def _sites_as_in_training(new: Arm, column: str, study: Study) -> pd.Series:
    """Name each new person's site as the training table would; missing where it cannot."""
    cells = new.sample.table[column]
    if column.casefold() == COHORT and (new.cohort.is_pool or column not in new.cohort.people):
        # These are folders' names, which prove nothing. The same input is the same cohort.
        training_name_of_source = {
            source: member or study.summary["cohort"]
            for member, source in sources_of(study).items()
        }
        training_names = {
            member or new.name: training_name_of_source.get(source)
            for member, source in sources_of(new.cohort).items()
        }
        return value_keys(cells.map(training_names).astype("str"))
    if unexplained(cells, coding_pairs(study, new.cohort)):  # another cohort's site 1 is another
        return pd.Series(None, cells.index, "str")
    return value_keys(cells)


def _check_new_site(people: pd.DataFrame, column: str, sample: Sample, training: Sample) -> None:
    """Refuse a site that is too small, or too unlike training, to be standardised by itself."""
    opening = f"The study harmonises by {column}, and never saw {people[column].iloc[0]}."
    fix = "Use a study without --harmonise."
    if len(people) < FEWEST_AT_NEW_SITE:
        raise InputError(
            f"{opening} It has {counted(len(people), 'person')}, but needs {FEWEST_AT_NEW_SITE} "
            f"to be standardised by itself. {fix}"
        )
    target = sample.target
    if target.column not in people:
        return
    reason = target.why_unlike(people[target.column], training.labels[~training.set_aside])
    if reason:
        raise InputError(
            f"{opening} {reason}, so standardising them among themselves would remove the trait. "
            f"{fix}"
        )
