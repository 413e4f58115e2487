"""Making sure that nobody in a test cohort was trained on, and that nobody is pooled twice."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd
from scipy import special

from neurotrait.cohorts.origins import sources_of
from neurotrait.errors import InputError, counted, listing
from neurotrait.notes import Notes
from neurotrait.storage.folders import Cohort, Study
from neurotrait.tables.codes import SEX_COLUMNS, value_keys
from neurotrait.tables.ids import ID, bare_id, plain_id
from neurotrait.tables.measures import age_of
from neurotrait.tables.participants import COHORT, ID_IN_COHORT

# Every cohort may have a `sub-01`; hardly two have the same `0050772` or `aaaaaalr`.
_SERIAL_ID = re.compile(r"(?:s|p|subj|subject|participant|patient)?[-_ ]?\d{1,4}")
_SERIAL_GROUP = r"[a-z]*[-_ ]?\d{1,3}"
_AGE_TOLERANCES = (0.01, 1.0)
_AGES_BY_CHANCE = 0.001
_FEWEST_TO_SEE_A_TREND = 5
# Tables of the same people agree at least this often, whatever slips they hold.
_LEAST_AGREEMENT = 0.8
_FEW = 0.1


@dataclass(frozen=True, eq=False)
class Subset:
    """Some of the people of a cohort, or of a finished study."""

    folder: Cohort | Study
    table: pd.DataFrame
    """Their rows of its participants table. The index is each row's place in the folder's data."""
    groups: str | None = None
    """The column, such as family, whose people must not be on two sides either."""

    @property
    def name(self) -> str:
        """The name of the folder."""
        return self.folder.name


class SamePerson(NamedTuple):
    """An id in the training sample, and one in a test cohort, that are one person or group."""

    training_id: str
    test_id: str
    by_likeness: bool = False
    """Whether all that links them is that their different data are very alike."""


SameData = Callable[[Subset, Subset, Notes], Sequence[SamePerson]]
"""Pairs the training and test people whose brain data show them to be one person.

It also refuses two cohorts whose data cannot be compared. Each kind of data has its own.
"""


def original_ids(table: pd.DataFrame) -> pd.Series:
    """Return the ids as the people's own cohorts have them, which a pool may have changed."""
    return table.get(ID_IN_COHORT, table[ID])


def member_codes(table: pd.DataFrame) -> np.ndarray:
    """Return a code for each row's cohort within a pool."""
    if ID_IN_COHORT in table:
        return pd.factorize(table[COHORT])[0]
    return np.zeros(len(table), int)


def shared_people(
    training: Subset, test: Subset, same_data: SameData, notes: Notes
) -> list[SamePerson]:
    """Pair the training and test ids that are one person, by their data or ids, or one group."""
    shared = set(same_data(training, test, notes))
    same_ids, namesakes = _equal_ids(training, test)
    shared.update(same_ids)
    if namesakes and not shared:
        notes.add(
            f"The cohort {test.name} shares {counted(len(namesakes), 'id')} with the training "
            "cohort. The data under those ids differ and nothing else links them, so they were "
            "treated as different people.",
            about=namesakes,
        )
    shared.update(_equal_groups(training, test, notes))
    return sorted(shared)


def are_a_few_lookalikes(shared: Sequence[SamePerson], test: Subset) -> bool:
    """Whether likeness alone links these people, and they are a small part of the test cohort.

    Likeness can err, and public data sets share a few volunteers. So that stops no command.
    """
    n_people = len({pair.test_id for pair in shared})
    is_few = n_people <= _FEW * test.table[ID].nunique()
    return is_few and all(pair.by_likeness for pair in shared)


def refuse_shared(test_name: str, shared: Sequence[SamePerson], fix: str) -> NoReturn:
    """Stop, because a test cohort holds training people."""
    ids = sorted({pair.test_id for pair in shared})
    raise InputError(
        f"{test_name} has {counted(len(ids), 'person')} whose id, group or data are also in the "
        f"training set: {listing(ids)}. {fix}"
    )


def _equal_ids(training: Subset, test: Subset) -> tuple[list[SamePerson], list[str]]:
    """Return the equal ids that are one person, and all the test ids that have an equal.

    Across sources, an equal id counts unless it is a serial number or the tables contradict it.
    """
    same: list[SamePerson] = []
    namesakes: list[str] = []
    training_sources, test_sources = sources_of(training.folder), sources_of(test.folder)
    for training_member, test_member in product(training_sources, test_sources):
        is_one_source = training_sources[training_member] == test_sources[test_member]
        # Within one source, 1 and 01 are two people.
        spelling = plain_id if is_one_source else bare_id
        trained = _by_id(training.table, training_member, spelling)
        tested = _by_id(test.table, test_member, spelling)
        common = trained.index.intersection(tested.index)
        if common.empty:
            continue
        namesakes += list(tested[ID][common])
        if not is_one_source:
            if _sexes_differ(trained.loc[common], tested.loc[common]):
                continue
            if not _ages_agree(age_of(trained), age_of(tested)):
                common = [key for key in common if not _SERIAL_ID.fullmatch(key)]
        same += map(SamePerson, trained[ID][common], tested[ID][common])
    return same, list(dict.fromkeys(namesakes))


def _equal_groups(training: Subset, test: Subset, notes: Notes) -> list[SamePerson]:
    """Pair the people of one group. Across sources, a group named by a serial number is another."""
    if not training.groups or not test.groups:
        return []

    def groups_of(table: pd.DataFrame, column: str, id_name: str) -> pd.DataFrame:
        return pd.DataFrame({id_name: table[ID], "group": value_keys(table[column])})

    trained = groups_of(training.table, training.groups, "training_id").drop_duplicates()
    tested = groups_of(test.table, test.groups, "test_id").drop_duplicates()
    pairs = trained.merge(tested, on="group")
    training_sources = set(sources_of(training.folder).values())
    if len(pairs) and training_sources.isdisjoint(sources_of(test.folder).values()):
        is_serial = pairs["group"].astype("str").str.fullmatch(_SERIAL_GROUP)
        if is_serial.all():
            notes.add(
                f"The cohort {test.name} shares values of {training.groups} with the training "
                "cohort. Those values look like serial numbers, so they were treated as different "
                "groups.",
                about=pairs["group"].unique(),
            )
        pairs = pairs[~is_serial]
    return list(map(SamePerson, pairs["training_id"], pairs["test_id"]))


def _by_id(table: pd.DataFrame, member: str, spelling: Callable[[str], str]) -> pd.DataFrame:
    """Return a row for each person of a pool's member, or of a whole cohort, indexed by id."""
    if member:
        table = table[table[COHORT] == member]
    table = table.set_index(original_ids(table).map(spelling).rename(None))
    return table[~table.index.duplicated()]


def _sexes_differ(trained: pd.DataFrame, tested: pd.DataFrame) -> bool:
    """Whether sex differs for more equal ids than slips in a table explain."""

    def is_male(table: pd.DataFrame) -> pd.Series:
        """Return 1 or 0, or NaN where sex is not recorded in words."""
        for name in table:
            if name.casefold() in SEX_COLUMNS:
                return value_keys(table[name]).map({"female": 0, "male": 1}).astype(float)
        return pd.Series(np.nan, table.index)

    differences = (is_male(trained) - is_male(tested)).dropna()
    return len(differences) > 0 and bool((differences == 0).mean() < _LEAST_AGREEMENT)


def _ages_agree(training_ages: pd.Series, test_ages: pd.Series) -> bool:
    """Whether equal ids have equal ages, where chance would not give that. Both are indexed by id.

    In two cohorts of nine-year-olds, or two that are numbered by age, any ids agree about as well.
    """
    training_ages, test_ages = training_ages.dropna(), test_ages.dropna()
    common = training_ages.index.intersection(test_ages.index)
    common = sorted(common, key=lambda id_: (len(id_), id_))
    if not common:
        return False
    trained, tested = training_ages[common].to_numpy(), test_ages[common].to_numpy()
    all_trained = np.sort(training_ages.to_numpy())
    is_enough = len(common) >= _FEWEST_TO_SEE_A_TREND
    shifts = [0.0]
    if is_enough:  # at a follow-up, everyone is older by about as much
        shifts.append(float(np.median(trained - tested)))
    for shift, years in product(shifts, _AGE_TOLERANCES):
        shifted = tested + shift
        n_agreeing = int((np.abs(trained - shifted) <= years).sum())
        # How often an age agrees with that of anyone, or with that of the next id.
        n_near = np.searchsorted(all_trained, shifted + years, "right")
        n_near -= np.searchsorted(all_trained, shifted - years, "left")
        chance = n_near.mean() / len(all_trained)
        if is_enough:
            chance = max(chance, np.mean(np.abs(np.roll(trained, 1) - shifted) <= years))
        # The binomial chance of agreeing at least this often.
        p = special.bdtrc(n_agreeing - 1, len(common), chance)
        if n_agreeing >= _LEAST_AGREEMENT * len(common) and p <= _AGES_BY_CHANCE:
            return True
    return False
