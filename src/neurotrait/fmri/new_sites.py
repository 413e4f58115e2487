"""Harmonising the people who are given to `predict`."""

import numpy as np
import pandas as pd

from neurotrait.cohorts.origins import coding_pairs, sources_of, unexplained
from neurotrait.errors import InputError, counted
from neurotrait.storage.folders import Study
from neurotrait.study.arms import Part
from neurotrait.study.sample import Sample
from neurotrait.tables.codes import value_key, value_keys
from neurotrait.tables.participants import COHORT

FEWEST_AT_NEW_SITE = 20
_WIDEST_GAP_IN_SHARE = 0.3


def batches_of_new_people(study: Study, training: Sample, new: Part) -> np.ndarray:
    """Return each new person's batch: their site's code in training, or else a negative one.

    People of a training site are standardised as its training people were. A site that the study
    never saw can only be standardised by itself, which removes whatever its people have in common.
    """
    column, table = new.sample.within["harmonise"], new.sample.table
    sites = _training_names(study, new, column)
    known = pd.factorize(value_keys(training.table[training.within["harmonise"]]))[1]
    batches = known.get_indexer(sites)
    for number, (_, people) in enumerate(table[batches < 0].groupby(value_keys(table[column]))):
        _check_new_site(people, column, training, new.sample.target)
        batches[table.index.isin(people.index)] = -1 - number
        new.sample.notes.add(
            f"The study never saw {column} {people[column].iloc[0]}, so its people were "
            "standardised among themselves. That needs a mix of the classes like that in training."
        )
    return batches


def _training_names(study: Study, new: Part, column: str) -> pd.Series:
    """Name each new person's site as the training table would; missing where it cannot."""
    cells = new.sample.table[column]
    if column.casefold() == COHORT and column not in _own_columns(new):
        # These are folders' names, which prove nothing. The same input is the same cohort.
        ours = {
            source: name or study.summary["cohort"] for name, source in sources_of(study).items()
        }
        theirs = {
            name or new.name: ours.get(source) for name, source in sources_of(new.cohort).items()
        }
        return value_keys(cells.map(theirs).astype("str"))
    pairs = coding_pairs(study, new.cohort)
    if unexplained(cells, pairs):  # another cohort's site 1 is another site
        return pd.Series(None, cells.index, "str")
    return value_keys(cells)


def _own_columns(new: Part) -> list[str]:
    """Return the columns that the user's table has, as opposed to a pool's `cohort`."""
    return [] if "members" in new.cohort.summary else list(new.cohort.people)


def _check_new_site(people: pd.DataFrame, column: str, training: Sample, target: str) -> None:
    opening = f"The study harmonises by {column}, and never saw {people[column].iloc[0]}."
    fix = "Use a study without --harmonise."
    if len(people) < FEWEST_AT_NEW_SITE:
        raise InputError(
            f"{opening} It has {counted(len(people), 'person')}, but needs {FEWEST_AT_NEW_SITE} "
            f"to be standardised by itself. {fix}"
        )
    if target not in people:
        return
    positive, negative = (
        value_key(name, target) for name in (training.positive, training.negative)
    )
    labels = value_keys(people[target])
    if labels.nunique() == 1 and labels.count() >= len(people) / 2:
        raise InputError(
            f"{opening} Its people all have one {target}, so standardising them among themselves "
            f"would remove the trait. {fix}"
        )
    if labels.isin([positive, negative]).sum() < len(people) / 2:
        return
    share = (labels == positive).sum() / labels.isin([positive, negative]).sum()
    if abs(share - training.labels.mean()) > _WIDEST_GAP_IN_SHARE:
        raise InputError(
            f"{opening} {share:.0%} of its people are {training.positive}, against "
            f"{training.labels.mean():.0%} in training, so standardising them among themselves "
            f"would remove the trait. {fix}"
        )
