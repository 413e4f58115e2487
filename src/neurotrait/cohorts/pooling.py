"""Joining cohorts: one table of people, of whom none is there twice."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd

from neurotrait.cohorts.disclosure import summary_to_pass_on
from neurotrait.cohorts.keeping import keep_edits
from neurotrait.cohorts.options import PoolOptions
from neurotrait.cohorts.origins import WHOLE_COHORT, codings_of, sources_of
from neurotrait.cohorts.overlap import SameData, Subset, are_a_few_lookalikes, shared_people
from neurotrait.errors import InputError, counted, listing
from neurotrait.execution.workers import Workers
from neurotrait.notes import Notes
from neurotrait.storage.draft import Draft, ReportWriter, write_folder
from neurotrait.storage.files import digest, write_json
from neurotrait.storage.folders import Cohort
from neurotrait.tables.ids import ID, bare_id
from neurotrait.tables.measures import kind_of
from neurotrait.tables.participants import COHORT, ID_IN_COHORT


@dataclass(frozen=True)
class Member:
    """A cohort that goes into a pool."""

    people: Subset
    new_ids: dict[str, str]
    """Each person's id in the pool, by their id in the cohort."""


PoolWriter = Callable[[Draft, Sequence[Member], Workers, Notes], dict[str, Any]]
"""Copies the members' brain data into the pool, and returns the facts for its summary."""


def pool_cohorts(
    options: PoolOptions, same_data: SameData, write_data: PoolWriter, add_report: ReportWriter
) -> Cohort:
    """Write one cohort that holds the people of several, which must all be of one kind."""
    kind = Cohort.open(options.cohorts[0]).kind
    cohorts = [Cohort.open(path, kind) for path in options.cohorts]
    out = options.out
    _check_members(cohorts, out)
    subsets = [Subset(cohort, cohort.people) for cohort in cohorts]
    _refuse_shared_people(subsets, same_data)
    notes = Notes()
    members = _with_new_ids(subsets, notes)
    table = _joined_table(members, notes)
    excluded = pd.concat(
        cohort.excluded.assign(reason=f"{cohort.name}: " + cohort.excluded["reason"])
        for cohort in cohorts
    )

    recorded = {"cohorts": [cohort.path.resolve() for cohort in cohorts]}
    with write_folder(
        out, kind, recorded, fingerprint=None, overwrite=options.overwrite, reads=cohorts
    ) as draft:
        facts = write_data(draft, members, Workers.of(options.jobs), notes)
        draft.table("participants", table)
        keep_edits(draft, notes)
        draft.table("excluded", excluded)
        summary = {
            "n_participants": table[ID].nunique(),
            "n_excluded": len(excluded),
            **facts,
            "members": {cohort.name: summary_to_pass_on(cohort) for cohort in cohorts},
            "sources": {cohort.name: sources_of(cohort)[WHOLE_COHORT] for cohort in cohorts},
            "codings": {cohort.name: codings_of(cohort)[WHOLE_COHORT] for cohort in cohorts},
            "notes": list(notes),
        }
        write_json(summary, draft.file("summary.json"))
        add_report(draft)
        inputs = [
            (people.folder.manifest["fingerprint"], list(people.table.index)) for people in subsets
        ]
        draft.publish(fingerprint=digest(inputs, list(table[ID])), ids=list(table[ID]))
    return Cohort.open(out)


def _check_members(cohorts: Sequence[Cohort], out: Path) -> None:
    names = [cohort.name for cohort in cohorts]
    if len(names) < 2 or len(set(names)) < len(names):
        raise InputError(
            f"Give two or more cohorts in folders of different names, not {listing(names)}."
        )
    for cohort in cohorts:
        if cohort.is_pool or cohort.path.resolve() == out.resolve():
            raise InputError(
                f"{cohort.path} is already a pool, or is also given as --out. Name cohorts that "
                "`prepare` wrote."
            )


def _refuse_shared_people(subsets: Sequence[Subset], same_data: SameData) -> None:
    for first, second in combinations(subsets, 2):
        # The notes would speak of training and test cohorts, so they are not kept.
        shared = shared_people(first, second, same_data, Notes())
        # A study of the pool keeps lookalikes together, as it does within any cohort.
        if not are_a_few_lookalikes(shared, second):
            ids = sorted({pair.test_id for pair in shared})
            raise InputError(
                f"{first.name} and {second.name} have {counted(len(ids), 'person')} in common: "
                f"{listing(ids)}. Prepare one of the cohorts without them."
            )


def _with_new_ids(subsets: Sequence[Subset], notes: Notes) -> list[Member]:
    """Put the cohort's name before an id that several cohorts use for different people."""
    n_cohorts_using: Counter[str] = Counter()
    for people in subsets:
        n_cohorts_using.update(set(map(bare_id, people.table[ID])))
    members, changed = [], []
    for people in subsets:
        new_ids = {id_: id_ for id_ in people.table[ID]}
        for id_ in new_ids:
            if n_cohorts_using[bare_id(id_)] > 1:
                new_ids[id_] = f"{people.name}_{id_}"
                changed.append(new_ids[id_])
        members.append(Member(people, new_ids))
    if changed:
        notes.add(
            "Several cohorts use the same ids for different people. In the pool, those ids start "
            "with the cohort's name.",
            about=changed,
        )
    return members


def _joined_table(members: Sequence[Member], notes: Notes) -> pd.DataFrame:
    """Stack the members' tables. A column is named as in the first member that has it."""
    name_in_pool = {COHORT: f"{COHORT}_in_table"}
    tables = []
    for member in members:
        table, cohort = member.people.table, member.people.name
        names = {name: name_in_pool.setdefault(key, name) for name, key in _keys(table).items()}
        renamed = [
            f"{old} as {new}" for old, new in names.items() if old.casefold() != new.casefold()
        ]
        if renamed:
            notes.add(
                f"To match the other cohorts, the pool renames columns of {cohort}: "
                f"{listing(renamed)}."
            )
        added = {ID: table[ID].map(member.new_ids), COHORT: cohort, ID_IN_COHORT: table[ID]}
        tables.append(table.rename(columns=names).assign(**added))
    pooled = pd.concat(tables, ignore_index=True)
    incomplete = [name for name in pooled if not all(name in table for table in tables)]
    if incomplete:
        notes.add(
            "Some cohorts lack these columns, so their people have missing values there: "
            f"{listing(incomplete, 10)}."
        )
    return pooled


def _keys(table: pd.DataFrame) -> dict[str, str]:
    """Return what each column joins by: its name in any letter case, or its kind, such as age."""
    kinds = {name: kind_of(table, name) for name in table}
    n_of_kind = Counter(kinds.values())
    return {
        name: kind if kind and n_of_kind[kind] == 1 else name.casefold()
        for name, kind in kinds.items()
    }
