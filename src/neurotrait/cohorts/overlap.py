"""Making sure that nobody in a test cohort was trained on."""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy import special

from neurotrait.cohorts.origins import sources_of
from neurotrait.errors import InputError, counted, listing
from neurotrait.study.arms import Part
from neurotrait.study.sample import Sample, age_of
from neurotrait.tables.codes import SEX_COLUMNS, value_key, value_keys
from neurotrait.tables.ids import ID, bare_id, plain_id
from neurotrait.tables.participants import COHORT, ID_IN_COHORT

# Every cohort may have a `sub-01`; hardly two have the same `0050772` or `aaaaaalr`.
_SERIAL = re.compile(r"(?:s|p|subj|subject|participant|patient)?[-_ ]?\d{1,4}")

_SERIAL_GROUP = r"[a-z]*[-_ ]?\d{1,3}"
_AGE_TOLERANCES = (0.01, 1.0)
_AGES_BY_CHANCE = 0.001


def own_ids(table: pd.DataFrame) -> pd.Series:
    """Return the ids as the people's own cohorts have them, which a pool may have changed."""
    return table.get(ID_IN_COHORT, table[ID])


def members_of(table: pd.DataFrame) -> np.ndarray:
    """Return a code for each row's cohort within a pool."""
    return pd.factorize(table[COHORT])[0] if ID_IN_COHORT in table else np.zeros(len(table), int)


def shared_people(
    training: Sample, sources: dict[str, str], test: Part, same_data: Sequence[tuple[str, str]]
) -> list[tuple[str, str]]:
    """Pair the training and test ids that are one person, or one group.

    `sources` are the training cohort's; `same_data` pairs the ids whose recordings are copies.
    Across sources, an equal id counts unless it is a serial number or the tables contradict it.
    """
    found, their_sources, namesakes = set(same_data), sources_of(test.cohort), []
    for (member, source), (their_member, other) in product(sources.items(), their_sources.items()):
        # Within one source, 1 and 01 are two people.
        ours = _by_id(training.table, member, exact=source == other)
        theirs = _by_id(test.sample.table, their_member, exact=source == other)
        common = ours.index.intersection(theirs.index)
        if len(common):
            ages_agree = _ages_agree(age_of(ours), age_of(theirs))
            ours, theirs = ours.loc[common], theirs.loc[common]
            same = np.array([not _SERIAL.fullmatch(key) for key in common]) | ages_agree
            same = same & (not _sexes_differ(ours, theirs)) | (source == other)
            found.update(zip(ours[ID][same], theirs[ID][same], strict=True))
            namesakes += list(theirs[ID])
    if namesakes and not found:
        note = (
            f"{test.name} shares {counted(len(set(namesakes)), 'id')} with the training cohort. "
            "Their data differ and nothing else links them, so they count as other people."
        )
        test.sample.notes.add(note, about=dict.fromkeys(namesakes))

    related = not set(sources.values()).isdisjoint(their_sources.values())
    if training.groups and test.sample.groups:
        ours, theirs = (
            own.table[[ID]].assign(group=value_keys(own.table[own.groups])).drop_duplicates()
            for own in (training, test.sample)
        )
        both = ours.merge(theirs, on="group")
        linked = related | ~both["group"].astype("str").str.fullmatch(_SERIAL_GROUP)
        found.update(both[linked].drop(columns="group").itertuples(index=False, name=None))
        if len(both) and not linked.any():
            note = (
                f"{test.name} shares values of {training.groups} with the training cohort. They "
                "look like serial numbers, so they count as other groups."
            )
            test.sample.notes.add(note, about=both["group"].unique())
    return sorted(found)


def refuse_shared(test: Part, shared: Sequence[tuple[str, str]], fix: str) -> None:
    if ids := sorted({id_ for _, id_ in shared}):
        raise InputError(
            f"{test.name} has {counted(len(ids), 'person')} whose id, group or data are also in "
            f"the training sample: {listing(ids)}. {fix}"
        )


def leave_out_shared(new: Part, shared: Sequence[tuple[str, str]], drop: bool) -> np.ndarray:
    """For `predict`: refuse training people, or drop them. Return which rows stay."""
    known = new.sample.table[ID].isin([id_ for _, id_ in shared])
    if not drop or known.all():
        refuse_shared(new, shared, "Give --drop-shared to predict for any others.")
    new.sample.drop(known, "was trained on")
    return ~known.to_numpy()


def _by_id(table: pd.DataFrame, member: str, *, exact: bool) -> pd.DataFrame:
    table = table[table[COHORT] == member] if member else table
    table = table.set_index(own_ids(table).map(plain_id if exact else bare_id).rename(None))
    return table[~table.index.duplicated()]


def _sexes_differ(ours: pd.DataFrame, theirs: pd.DataFrame) -> bool:
    """Whether sex differs for more equal ids than slips in a table explain."""

    def sex_of(table: pd.DataFrame) -> pd.Series:
        names = [name for name in table if name.casefold() in SEX_COLUMNS]
        cells = table[names[0]] if names else pd.Series(None, table.index, "str")
        return cells.map(lambda v: {"female": 0, "male": 1}.get(value_key(v, "sex")), "ignore")

    sexes = (sex_of(ours).astype(float) - sex_of(theirs).astype(float)).dropna()
    return bool(len(sexes) and (sexes == 0).mean() < 0.8)


def _ages_agree(ours: pd.Series, theirs: pd.Series) -> bool:
    """Whether equal ids have equal ages, where chance would not give that. Both are indexed by id.

    In two cohorts of nine-year-olds, or two that are numbered by age, any ids agree about as well.
    """
    ours, theirs = ours.dropna(), theirs.dropna()
    common = sorted(ours.index.intersection(theirs.index), key=lambda id_: (len(id_), id_))
    if not common:
        return False
    first, second = ours[common].to_numpy(), theirs[common].to_numpy()
    shifts = [0.0]
    if len(common) >= 5:  # at a follow-up, everyone is older by about as much
        shifts.append(float(np.median(first - second)))
    everyone = np.sort(ours.to_numpy())
    for shift, years in product(shifts, _AGE_TOLERANCES):
        shifted = second + shift
        agreeing = int((np.abs(first - shifted) <= years).sum())
        near = np.searchsorted(everyone, shifted + years, "right")
        near -= np.searchsorted(everyone, shifted - years, "left")
        chance = near.mean() / len(everyone)
        if len(common) >= 5:
            chance = max(chance, np.mean(np.abs(np.roll(first, 1) - shifted) <= years))
        # The binomial chance of agreeing at least this often.
        p = special.bdtrc(agreeing - 1, len(common), chance)
        if agreeing >= 0.8 * len(common) and p <= _AGES_BY_CHANCE:
            return True
    return False
