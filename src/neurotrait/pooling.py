"""Joining cohorts: one table of people, of whom none is there twice."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd

from neurotrait.cohorts.disclosure import summary_to_pass_on
from neurotrait.cohorts.keeping import keep_edits
from neurotrait.cohorts.origins import codings_of, sources_of
from neurotrait.errors import InputError, counted, listing
from neurotrait.execution.workers import Workers
from neurotrait.notes import Notes
from neurotrait.reporting import add_report
from neurotrait.storage.draft import write_folder
from neurotrait.storage.files import digest, write_json
from neurotrait.storage.folders import Cohort
from neurotrait.study.arms import Part
from neurotrait.study.checks.columns import kind_of
from neurotrait.study.sample import Sample
from neurotrait.tables.ids import ID, bare_id
from neurotrait.tables.participants import COHORT, ID_IN_COHORT


def pool_cohorts(paths: Sequence[Path], out: Path, workers: Workers, overwrite: bool) -> Cohort:
    kind = Cohort.open(paths[0]).manifest["kind"]
    cohorts = [Cohort.open(path, kind) for path in paths]
    names = [cohort.name for cohort in cohorts]
    if len(set(names)) < max(2, len(names)):
        raise InputError(
            f"Give two or more cohorts in folders of different names, not {listing(names)}."
        )
    for cohort in cohorts:
        if "members" in cohort.summary or cohort.path.resolve() == out.resolve():
            raise InputError(
                f"{cohort.path} is a pool or the --out. Name cohorts that `prepare` wrote."
            )
    if kind == "fMRI cohort":
        from neurotrait.fmri.pooling import shared_ids, write_pool
    else:
        from neurotrait.eeg.pooling import shared_ids, write_pool

    notes = Notes()
    parts = [Part(cohort, Sample(cohort.people, notes=notes)) for cohort in cohorts]
    for first, second in combinations(parts, 2):
        if shared := sorted({id_ for _, id_ in shared_ids(first, second)}):
            raise InputError(
                f"{first.name} and {second.name} have {counted(len(shared), 'person')} in common: "
                f"{listing(shared)}. Prepare one of the cohorts without them."
            )
    notes = Notes()
    parts = [Part(cohort, Sample(cohort.people, notes=notes)) for cohort in cohorts]
    renamed = _new_ids(parts, notes)
    table = _joined(parts, renamed, notes)
    options = {"cohorts": [path.resolve() for path in paths]}
    with write_folder(
        out, kind, options, fingerprint=None, overwrite=overwrite, reads=cohorts
    ) as draft:
        facts: dict[str, Any] = write_pool(draft, parts, renamed, workers)
        excluded = pd.concat(
            own.excluded.assign(reason=f"{own.name}: " + own.excluded["reason"]) for own in cohorts
        )
        draft.table("participants", table)
        keep_edits(draft, notes)
        draft.table("excluded", excluded)
        summary = {
            "n_participants": table[ID].nunique(),
            "n_excluded": len(excluded),
            **facts,
            "members": {cohort.name: summary_to_pass_on(cohort) for cohort in cohorts},
            "sources": {own.name: sources_of(own)[""] for own in cohorts},
            "codings": {cohort.name: codings_of(cohort)[""] for cohort in cohorts},
            "notes": list(notes),
        }
        write_json(summary, draft.file("summary.json"))
        add_report(draft)
        members = [
            (part.cohort.manifest["fingerprint"], list(part.sample.table.index)) for part in parts
        ]
        fingerprint = digest(members, list(table[ID]))
        draft.publish(fingerprint=fingerprint, ids=list(table[ID]))
    return Cohort.open(out)


def _new_ids(parts: Sequence[Part], notes: Notes) -> list[dict[str, str]]:
    """Put the cohort's name before an id that several cohorts use for different people."""
    ids = [part.sample.table[ID].unique() for part in parts]
    uses = Counter(key for own in ids for key in set(map(bare_id, own)))
    renamed = [
        {id_: f"{part.name}_{id_}" if uses[bare_id(id_)] > 1 else id_ for id_ in own}
        for part, own in zip(parts, ids, strict=True)
    ]
    if changed := [new for own in renamed for old, new in own.items() if new != old]:
        note = "Ids that several cohorts use now start with the cohort's name."
        notes.add(note, about=changed)
    return renamed


def _joined(parts: Sequence[Part], renamed: Sequence[dict[str, str]], notes: Notes) -> pd.DataFrame:
    """Columns join whatever their letter case, and so do the names of sex, age, motion and site."""
    spelling, tables = {COHORT: f"{COHORT}_in_table"}, []
    for part, ids in zip(parts, renamed, strict=True):
        table = part.sample.table
        kinds = {name: kind_of(table, name) for name in table}
        uses = Counter(kinds.values())
        keys = {
            name: kind if kind and uses[kind] == 1 else name.casefold()
            for name, kind in kinds.items()
        }
        names = {name: spelling.setdefault(key, name) for name, key in keys.items()}
        if joined := [
            f"{old} as {new}" for old, new in names.items() if old.casefold() != new.casefold()
        ]:
            notes.add(f"From {part.name}, the pool holds {listing(joined)}.")
        own = {ID: table[ID].map(ids), COHORT: part.name, ID_IN_COHORT: table[ID]}
        tables.append(table.rename(columns=names).assign(**own))
    pooled = pd.concat(tables, ignore_index=True)
    if partial := [name for name in pooled if not all(name in own for own in tables)]:
        notes.add(f"Not every cohort has the columns {listing(partial, 10)}.")
    return pooled
