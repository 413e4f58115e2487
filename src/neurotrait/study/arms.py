"""The cohorts of a study, and the people of each that it uses."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from neurotrait.cohorts.origins import coding_pairs, refuse_unexplained, refuse_unexplained_in_pool
from neurotrait.errors import InputError, listing
from neurotrait.options import PathLike, Table
from neurotrait.storage.folders import Cohort
from neurotrait.study.sample import Sample
from neurotrait.study.selection import condition_column, select_sample
from neurotrait.tables.numbers import is_amount
from neurotrait.tables.participants import COHORT, find_column, has_column


class Part(NamedTuple):
    """A cohort, and the people of it that a study trains on or scores."""

    cohort: Cohort
    sample: Sample

    @property
    def name(self) -> str:
        return self.cohort.name


def select_part(
    path: PathLike,
    kind: str,
    participants: Table | None,
    within: Mapping[str, str | None] | None = None,
    **choices: Any,
) -> Part:
    """Open the training cohort and choose its sample."""
    cohort, within = Cohort.open(path, kind), dict(within or {})
    if "members" in cohort.summary:
        within["pool"] = COHORT
    table = cohort.people
    if str(within.get("harmonise")).casefold() == COHORT:
        table = as_one_batch(table, COHORT, cohort)
    codes = cohort.manifest["options"].get("codes")
    sample = select_sample(table, participants=participants, within=within, codes=codes, **choices)
    _check_pool(cohort, sample, choices.get("where", ()))
    return Part(cohort, sample)


def as_one_batch(table: pd.DataFrame, column: str | None, cohort: Cohort) -> pd.DataFrame:
    """A cohort that lacks the `--harmonise` column is standardised as a whole."""
    if column is None or has_column(table, column):
        return table
    return table.assign(**{column: cohort.name})


def select_tests(
    paths: Sequence[PathLike],
    where: Sequence[str],
    cohort: Cohort,
    training: Sample,
) -> list[Part]:
    """Choose each test cohort's sample. A condition applies to the cohorts that have its column."""
    tests, used = [], set()
    for path in paths:
        other = Cohort.open(path, cohort.manifest["kind"])
        # A copy has the same data, but may have another table.
        table = training.everyone if other.path.samefile(cohort.path) else other.people
        table = as_one_batch(table, training.within.get("harmonise"), other)
        conditions = [item for item in where if has_column(table, condition_column(item))]
        used.update(conditions)
        within = {role: name for role, name in training.within.items() if has_column(table, name)}
        if "members" in other.summary:
            within["pool"] = COHORT
        groups, blocks = (
            name if name and has_column(table, name) else None
            for name in (training.groups, training.blocks)
        )
        try:
            sample = select_sample(
                table,
                target=training.target,
                where=conditions,
                adjust=training.adjust_as_typed,
                within=within,
                groups=groups,
                blocks=blocks,
                like=training,
            )
            _check_pool(other, sample, conditions)
            pairs = coding_pairs(cohort, other)
            for name in [training.target, *training.coded_covariates]:
                cells = sample.table[find_column(table, name, "")]
                refuse_unexplained(cells, pairs, [cohort.name, other.name], training.table[name])
        except InputError as error:
            raise InputError(f"Test cohort {other.name}: {error}") from None
        if skipped := [condition_column(item) for item in where if item not in conditions]:
            sample.notes.add(
                f"{other.name} has no column {listing(skipped)}, so --test-where does not choose "
                "its people by that."
            )
        tests.append(Part(other, sample))
    if unused := [item for item in where if item not in used]:
        raise InputError(f"--test-where {unused[0]}: no --test cohort has that column.")
    names = [test.name for test in tests]
    if len(set(names)) < len(names):
        raise InputError(f"Test cohorts need folders of different names, but are {listing(names)}.")
    return tests


def _check_pool(cohort: Cohort, sample: Sample, where: Sequence[str]) -> None:
    """Refuse columns whose bare codes may mean other things in a pool's other members."""
    if "members" not in cohort.summary:
        return
    table = sample.everyone[sample.everyone[COHORT].isin(sample.table[COHORT])]
    selecting = [find_column(table, condition_column(item), "--where") for item in where]
    pooled = cohort.people.columns
    for name in [sample.target, *sample.coded_covariates, *sample.within.values(), *selecting]:
        # A column of the --participants table has one author, and a condition may name amounts.
        if name in pooled and not (name in selecting and is_amount(name)):
            refuse_unexplained_in_pool(table[name], table[COHORT], cohort)
