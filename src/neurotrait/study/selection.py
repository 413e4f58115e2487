"""Choosing a sample from a cohort's table by a study's options, and recording who is left out."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from neurotrait.errors import InputError, counted, listing, shorten
from neurotrait.notes import FEWEST_SHOWN
from neurotrait.options import Table
from neurotrait.study.sample import Sample, age_of
from neurotrait.tables.codes import SEX_COLUMNS, Meanings, decode, is_known, value_key, value_keys
from neurotrait.tables.ids import ID
from neurotrait.tables.joining import add_columns
from neurotrait.tables.numbers import (
    AS_CATEGORY,
    AS_NUMBER,
    MOST_CODES,
    PLACE,
    column_of,
    has_numbers,
    numbers,
    refuse_unclear_numbers,
)
from neurotrait.tables.participants import find_column, has_column, origin_of, read_participants

_POSITIVE = ("female", "abnormal", "1", "true", "yes")
_NEGATIVE = ("control", "controls", "healthy", "hc", "normal")
UNMET = "does not meet"


def select_sample(
    table: pd.DataFrame,
    *,
    target: str,
    positive: str | None = None,
    where: Sequence[str] = (),
    participants: Table | None = None,
    adjust: Sequence[str] = (),
    groups: str | None = None,
    blocks: str | None = None,
    within: Mapping[str, str | None] | None = None,
    need: Sequence[str] = (),
    checked: Sequence[str] = (),
    codes: Mapping[str, Meanings] | None = None,
    like: Sample | None = None,
) -> Sample:
    """Narrow a cohort's table, recording why each row goes, and settle the two classes.

    Rows must have a value in the columns of `need`. The `checked` columns are those of `--by` and
    `--confound`. The `codes` that the cohort was prepared with also hold for `participants`. A test
    sample is `like` the training one.
    """
    sample = Sample(table.copy(), everyone=table)
    if participants is not None:
        named = [target, *adjust, *checked, groups, blocks, *(within or {}).values(), "split"]
        used = [column_of(name) for name in named if name] + list(map(condition_column, where))
        _keep_listed(sample, participants, used, codes or {})
    everyone = sample.table
    for condition in where:
        _keep_where(sample, condition, everyone)
    sample.target = find_column(sample.table, target, "--target")
    sample.groups = groups and find_column(sample.table, groups, "--groups")
    sample.blocks = blocks and find_column(sample.table, blocks, "--blocks")
    sample.within = {
        role: find_column(sample.table, name, f"--{role.replace('_', '-')}")
        for role, name in (within or {}).items()
        if name
    }
    need = [*sample.within.values(), *need]
    adjusted = {find_column(sample.table, column_of(name), "--adjust"): name for name in adjust}
    for name in filter(None, [sample.target, *adjusted, sample.groups, sample.blocks, *need]):
        _drop_missing(sample, name)
    if like is None:
        _settle_classes(sample, positive)
    else:
        _adopt_classes(sample, like)
    if sample.target.casefold() in SEX_COLUMNS and sample.positive[0].isdigit():
        sample.notes.add(
            f"{sample.target} is given as the codes {sample.positive} and {sample.negative}. To "
            "name them, give prepare --codes."
        )
    if sample.groups:
        _check_one_group_each(sample, sample.groups)
    for name, typed in adjusted.items():
        _add_covariate(sample, name, typed, like)
    _note_unread_ages(sample)
    return sample


def select_new(table: pd.DataFrame, where: Sequence[str], like: Sample) -> Sample:
    """Choose the people to predict for. They need the adjusted columns, but not the target."""
    sample = Sample(table.copy(), like.target, like.positive, like.negative)
    for condition in where:
        _keep_where(sample, condition, table)
    if has_column(table, like.target):
        sample.target = find_column(table, like.target, "")
    if "harmonise" in like.within:
        sample.within["harmonise"] = find_column(table, like.within["harmonise"], "")
        _drop_missing(sample, sample.within["harmonise"])
    for name, kind in like.adjust.items():
        column = find_column(table, name, "The study adjusts for")
        _drop_missing(sample, column)
        sample.adjust[column] = kind
    return sample


def condition_column(condition: str) -> str:
    return re.split("[!=]", condition)[0].strip()


def _note_unread_ages(sample: Sample) -> None:
    """An age such as `89+` stops only a study that uses age, but a mean without it is too low."""
    ages = age_of(sample.table)
    if ages.name is None:
        return
    cells = sample.table[ages.name]
    unread = ages.isna() & is_known(cells)
    if len(people := sample.table[ID][unread].unique()):
        note = (
            f"{ages.name} is not a plain age for {counted(len(people), 'person')}, so the sample's "
            "mean age leaves them out."
        )
        sample.notes.add(note, about=cells[unread].unique())


def _check_one_group_each(sample: Sample, name: str) -> None:
    """A person with rows in two groups would be on both sides of a split."""
    groups_by_person = value_keys(sample.table[name]).groupby(sample.table[ID]).nunique()
    if len(divided := groups_by_person.index[groups_by_person > 1]):
        raise InputError(
            f"--groups {name}: the rows of {listing(divided, 3)} differ in that column, so one "
            "person would be in several groups. Name a column with one value for each person."
        )


def _drop_missing(sample: Sample, name: str) -> None:
    cells = sample.table[name]
    sample.drop(~is_known(cells), f"{name} is missing")
    if sample.table.empty:
        raise InputError(f"Nobody in the sample has a value for {name}. Fill in that column.")


def _adopt_classes(sample: Sample, like: Sample) -> None:
    name, classes = sample.target, (like.positive, like.negative)
    cells = value_keys(sample.table[name]).map({value_key(own, name): own for own in classes})
    if cells.nunique() < 2:
        raise InputError(
            f"{name} must have both {' and '.join(classes)}, as in training, but has "
            f"{listing(sample.table[name].unique())}."
        )
    sample.drop(cells.isna(), f"{name} is neither {' nor '.join(classes)}")
    sample.table[name] = cells.dropna().astype("str")
    sample.positive, sample.negative = classes


def _keep_listed(
    sample: Sample, source: Table, used: Sequence[str], codes: Mapping[str, Meanings]
) -> None:
    path, listed = origin_of(source), read_participants(source)
    for name in listed:
        meanings = codes.get(name.casefold(), {})
        # The table may be decoded already, so codes that stand for other codes are left alone.
        if meanings and not any(value_key(word, "") in meanings for word in meanings.values()):
            listed[name] = decode(listed[name], meanings)
    sample.table, matched = add_columns(sample.table, listed, path, sample.notes, used)
    sample.everyone = sample.table
    absent = matched.index[matched.isna()]
    if len(absent):
        note = f"The cohort lacks {counted(len(absent), 'person')} of the --participants table."
        sample.notes.add(note, about=absent)
    sample.excluded += [(id_, f"in {path.name}, but not in the cohort") for id_ in absent]
    sample.drop(~sample.table[ID].isin(matched), f"not in {path.name}")


def _keep_where(sample: Sample, condition: str, everyone: pd.DataFrame) -> None:
    parsed = re.fullmatch(r"([^!=<>]+)(!=|==?)(.+)", condition)
    if not parsed:
        raise InputError(f"--where {shorten(condition)}: write COLUMN=A,B or COLUMN!=A,B.")
    name = find_column(everyone, parsed[1], "--where")
    present = set(value_keys(everyone[name]).dropna())
    whole = value_key(parsed[3], name)
    values = {whole} if whole in present else {value_key(v, name) for v in parsed[3].split(",")}
    if unknown := sorted(values - present):
        raise InputError(
            f"--where {shorten(condition)}: nobody has {name} {listing(unknown)}. "
            f"Its values are {listing(everyone[name].dropna().unique(), 12)}."
        )
    keys = value_keys(sample.table[name])
    keep = keys.notna() & (keys.isin(values) != (parsed[2] == "!="))
    # Reports show the reason, and an id, a name or a rare value in it would tell who was left out.
    holders = everyone[ID].groupby(value_keys(everyone[name])).nunique()
    is_rare = holders[list(values)].min() < FEWEST_SHOWN
    identifies = is_rare or (len(holders) > MOST_CODES and holders.median() <= 2 * FEWEST_SHOWN)
    sample.drop(~keep, f"{UNMET} a condition on {name}" if identifies else f"{UNMET} {condition}")
    if sample.table.empty:
        raise InputError(f"--where {shorten(condition)} leaves nobody. Loosen the conditions.")


def _settle_classes(sample: Sample, positive: str | None) -> None:
    name = sample.target
    keys = value_keys(sample.table[name])
    if {"female", "male"} <= set(keys):
        reasons = f"{name} is '" + sample.table[name] + "', neither female nor male"
        sample.drop(~keys.isin(["female", "male"]), reasons)
        keys = keys[sample.table.index]
    spelling = sample.table[name].groupby(keys).agg(lambda cells: cells.mode().iloc[0])
    sample.table[name] = keys.map(spelling)
    counts = keys.value_counts().sort_index()
    seen = listing((f"{spelling[key]} ({count})" for key, count in counts.items()), 8)
    if len(counts) == 1:
        raise InputError(f"{name} has only one class in this sample: {seen}. A study needs two.")
    if len(counts) > 2:
        raise InputError(
            f"{name} has {len(counts)} classes, but a study needs two: {seen}. "
            f"Choose two with --where {name}=A,B."
        )
    if positive is not None:
        chosen = value_key(str(positive), name)
        if chosen not in counts:
            raise InputError(
                f"--positive {shorten(str(positive))}: the classes of {name} are {seen}."
            )
    else:
        chosen = min(counts.index, key=lambda k: (k not in _POSITIVE, k in _NEGATIVE, counts[k]))
    sample.positive = spelling[chosen]
    sample.negative = spelling.drop(chosen).iloc[0]


def _add_covariate(sample: Sample, name: str, typed: str, like: Sample | None) -> None:
    if typed.endswith(AS_NUMBER):
        kind = "number"
    elif typed.endswith(AS_CATEGORY) or PLACE.fullmatch(name):
        kind = "category"
    else:
        kind = "number" if has_numbers(sample.table[name]) else "category"
        refuse_unclear_numbers(sample.everyone[name], "--adjust")
    if kind == "number":
        numbers(sample.table, name)
    codes = sample.codes(name)
    unmixed = (pd.Series(sample.labels).groupby(codes).nunique() == 1).all()
    if unmixed and like is None and (kind == "category" or codes.max() == 1):
        raise InputError(
            f"--adjust {name}: each of its values has one class of {sample.target} only, so "
            "adjusting for it would remove the target itself. Leave it out."
        )
    sample.adjust[name] = kind
