"""Reading a finished study's held-out predictions, to audit them."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from neurotrait.auditing.options import AuditOptions
from neurotrait.auditing.predictions import Audited
from neurotrait.cohorts.origins import sources_of
from neurotrait.cohorts.selection import condition_column
from neurotrait.errors import InputError
from neurotrait.notes import Notes
from neurotrait.options import Table, flag_of
from neurotrait.storage.folders import Cohort, Study
from neurotrait.storage.kinds import COHORT_OF_STUDY
from neurotrait.study.people.choosing import Choice, choose_sample
from neurotrait.study.people.controls import is_off, with_default_controls, with_possible_blocks
from neurotrait.study.people.sample import NEAR_COPY_OF, Sample
from neurotrait.study.summary import StudySummary, read_summary
from neurotrait.study.targets import HeldOut
from neurotrait.tables.ids import ID
from neurotrait.tables.numbers import column_of
from neurotrait.tables.participants import has_column

_RECORDED_BY_A_STUDY = (
    *("positive", "truth", "predicted", "score", "score_for"),
    *("repeats", "leave_out", "independent"),
)
# Columns of the same people agree at least this often, whatever was corrected in between.
_LEAST_AGREEMENT = 0.9


def with_checks_of(study: Study, options: AuditOptions) -> AuditOptions:
    """Add the study's own `--confound` and `--ignore`, unless the audit names that column."""
    named = {column_of(typed).casefold() for typed in (*options.confound, *options.ignore)}

    def inherited(option: str) -> list[str]:
        typed = study.manifest["options"].get(option, [])  # a search has neither
        return [text for text in typed if column_of(text).casefold() not in named]

    return replace(
        options,
        confound=(*inherited("confound"), *options.confound),
        ignore=(*inherited("ignore"), *options.ignore),
    )


def read_study(study: Study, options: AuditOptions, notes: Notes) -> Audited:
    """Return the held-out scores of a study's main model, with its people's columns."""
    if study.kind not in COHORT_OF_STUDY:
        raise InputError(f"{study.path} holds an {study.kind}, which has no predictions.")
    for name in _RECORDED_BY_A_STUDY:
        if getattr(options, name):
            raise InputError(
                f"{study.name} records its own classes, scores and folds. Leave out "
                f"{flag_of(name)}."
            )
    summary = read_summary(study, StudySummary)
    rows = study.predictions.dropna(subset="fold")
    sample = _choose_people(study, summary, rows[ID], options, notes)
    if "parcel" in rows:
        notes.add(
            "This audit's results are means over all parcels, significant or not. To audit one "
            "parcel, give the study's predictions.tsv with --where parcel=LABEL, and the cohort's "
            "table as --participants."
        )

    cases = sample.cases()
    run_column = "seed" if "seed" in rows else "parcel"
    by_case = rows.pivot(index=[ID, "truth"], columns=run_column, values="score")
    in_order = pd.MultiIndex.from_frame(cases.table[[ID, cases.target.column]])
    scores = by_case.loc[in_order].to_numpy().T
    if options.threshold is not None:
        notes.add(
            f"A score above {options.threshold:g} was counted as a prediction of the class "
            f"{summary.positive}."
        )
    predicted = cases.target.predict(scores - (options.threshold or 0)).astype(float)
    people = cases.as_scored(cross_validated=summary.cross_validated)
    study.check_unchanged()
    return Audited(study.name, sample, HeldOut(people, scores, predicted))


def _choose_people(
    study: Study, summary: StudySummary, scored_ids: pd.Series, options: AuditOptions, notes: Notes
) -> Sample:
    """Narrow the study's scored people, with as many of their columns as can be found."""
    training = Sample.of_study(study)
    cohort_folder = _as_folder(options.participants)
    added_table = None if cohort_folder else options.participants
    cohort = _given_cohort(study, cohort_folder) if cohort_folder else _own_cohort(study, summary)
    table = training.table
    if cohort:
        table = _with_cohort_columns(study, table, cohort)
    elif added_table is None:
        _check_columns(study, table, options)

    if is_off(options.groups):
        table = table.drop(columns=NEAR_COPY_OF, errors="ignore")

    def named_in_study(role: str, column: str | None) -> str | None:
        return None if role in training.by_default else column

    choice = Choice(
        target=summary.target,
        positive=summary.positive,
        where=options.where,
        participants=added_table,
        adjust=training.adjust_as_typed,
        groups=options.groups or named_in_study("groups", training.groups),
        blocks=options.blocks or named_in_study("blocks", training.blocks),
        harmonise=training.harmonise,
        leave_out=training.leave_out,
        pool=training.pool,
        checked=options.checked_columns,
    )
    sample = choose_sample(table[table[ID].isin(scored_ids)], choice, notes)
    sample = replace(sample, measured=training.measured, inseparable=_given_up(summary, options))
    sample = with_default_controls(sample, options.blocks, options.groups, options.ignore)
    sample = with_possible_blocks(sample)
    if not cohort and summary.cohort_fingerprint:  # else the study kept every column
        notes.add(
            "The study's cohort was not found, so only the columns that the study kept were "
            "screened for confounds. To screen the others, give the cohort's folder as "
            "--participants."
        )
    return sample


def _given_up(summary: StudySummary, options: AuditOptions) -> tuple[str, ...]:
    """Name the inseparable columns that the user chose, which an audit would not find by itself."""
    named_again = {column_of(typed).casefold() for typed in options.confound}
    chosen = [name for name in summary.inseparable if summary.nuisance[name] == "named"]
    return tuple(name for name in chosen if name.casefold() not in named_again)


def _as_folder(participants: Table | None) -> Path | None:
    if participants is None or isinstance(participants, pd.DataFrame):
        return None
    return Path(participants) if Path(participants).is_dir() else None


def _given_cohort(study: Study, folder: Path) -> Cohort:
    cohort = Cohort.open(folder, COHORT_OF_STUDY[study.kind])
    if not _holds_its_people(cohort, study):
        raise InputError(
            f"--participants {cohort.path} has another input, or other people, than the cohort "
            f"of {study.name}. If its ids are the same people's, give its participants.tsv."
        )
    return cohort


def _own_cohort(study: Study, summary: StudySummary) -> Cohort | None:
    """Return the cohort that the study came from, if it is still where it was."""
    if summary.cohort_folder:
        with suppress(InputError):
            cohort = Cohort.open(study.path / summary.cohort_folder, COHORT_OF_STUDY[study.kind])
            if _holds_its_people(cohort, study):
                return cohort
    return None


def _holds_its_people(cohort: Cohort, study: Study) -> bool:
    """Whether a cohort's ids are the study's people. Its folder may have been reused for others."""
    if sources_of(cohort) != sources_of(study):
        return False
    if cohort.manifest["fingerprint"] == study.summary["cohort_fingerprint"]:
        return True
    # People were added or prepared again. The columns that both have must then bear the ids out.
    in_study = study.people.drop_duplicates(ID).set_index(ID)
    in_cohort = cohort.people.drop_duplicates(ID).set_index(ID)
    in_study, in_cohort = in_study.align(in_cohort, join="inner")
    n_agreeing = (in_study == in_cohort).sum()
    n_known = (in_study.notna() & in_cohort.notna()).sum()
    return not in_study.empty and bool((n_agreeing >= _LEAST_AGREEMENT * n_known).all())


def _with_cohort_columns(study: Study, table: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """Add the columns that the study did not keep. For those that it kept, its values hold."""
    people = cohort.people
    kept = {name.casefold() for name in table}
    further = people[[name for name in people if name.casefold() not in kept]]
    if people[ID].is_unique:
        study_keys, cohort_keys = table[ID], people[ID]
    else:  # a row for each recording, and those of one person can differ
        study_keys = study.table("models/recordings")["origin"]
        cohort_keys = cohort.table("recordings")["origin"]
    further = further.set_axis(cohort_keys)[~cohort_keys.duplicated().to_numpy()]
    return table.join(further.reindex(study_keys).set_axis(table.index))


def _check_columns(study: Study, table: pd.DataFrame, options: AuditOptions) -> None:
    """Say why a column is missing, when the study's own table is all that there is."""
    typed = [*options.checked_columns, options.groups, options.blocks]
    names = [column_of(name) for name in typed if name and not is_off(name)]
    for name in [*names, *map(condition_column, options.where)]:
        if not has_column(table, name):
            raise InputError(
                f"{study.name} has no column {name}, as it keeps only those that it used, and its "
                "cohort was not found. Give the cohort's folder, or a table, as --participants."
            )
