"""Reading a finished study's held-out predictions, to audit them."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from neurotrait.auditing.predictions import Audited
from neurotrait.cohorts.origins import sources_of
from neurotrait.errors import InputError
from neurotrait.stats.intervals import People
from neurotrait.storage.folders import Cohort, Study
from neurotrait.study.held_out import HeldOut
from neurotrait.study.sample import Sample
from neurotrait.study.selection import condition_column, select_sample
from neurotrait.tables.ids import ID
from neurotrait.tables.numbers import column_of
from neurotrait.tables.participants import has_column

_RECORDED = ("truth", "predicted", "score", "score_for", "repeats", "leave_out", "independent")


def of_study(study: Study, choices: dict[str, Any], options: dict[str, Any]) -> Audited:
    """Return the cross-validated scores of a study's main model, with its people's columns."""
    if study.manifest["kind"] not in ("fMRI study", "EEG study"):
        raise InputError(
            f"{study.path} holds an {study.manifest['kind']}, which has no predictions."
        )
    given = {"positive": choices["positive"]} | {name: options[name] for name in _RECORDED}
    for name, value in given.items():
        if value:
            raise InputError(
                f"{study.name} records its own classes, scores and folds. Leave out "
                f"--{name.replace('_', '-')}."
            )
    training, rows = Sample.of_study(study), study.predictions.dropna(subset="fold")
    recorded = {"positive": training.positive, "groups": training.groups, "blocks": training.blocks}
    choices = choices | {name: choices[name] or value for name, value in recorded.items()}
    table, cohort = training.table, _cohort_of(study, choices["participants"])
    if cohort:
        table = _with_cohort_columns(study, table, cohort)
    if _is_folder(choices["participants"]):
        choices["participants"] = None
    elif not cohort and choices["participants"] is None:
        _check_columns(study, table, choices, options)
    sample = select_sample(
        table[table[ID].isin(rows[ID])],
        target=training.target,
        adjust=training.adjust_as_typed,
        within=training.within,
        **choices,
    )
    if not cohort and "cohort_folder" in study.summary:
        sample.notes.add(
            "The study's cohort was not found, so its other columns were not screened. Give its "
            "folder as --participants."
        )
    if "parcel" in rows:
        sample.notes.add(
            "These are means over all parcels, significant or not. To audit one, give the study's "
            "predictions.tsv with --where parcel=LABEL, and the cohort's table as --participants."
        )
    cases = sample.cases()
    runs = "seed" if "seed" in rows else "parcel"
    scores = rows.pivot(index=[ID, "truth"], columns=runs, values="score")
    scores = scores.loc[pd.MultiIndex.from_frame(cases.table[[ID, cases.target]])].to_numpy().T
    threshold = options["threshold"]
    if threshold is not None:
        sample.notes.add(f"Scores above {threshold:g} count as {sample.positive}.")
    people = People(cases.labels, cases.units, study.summary.get("cross_validated", True))
    called = (scores > (threshold or 0)).astype(float)
    return Audited(study.name, sample, HeldOut(people, scores, called))


def _is_folder(participants: Any) -> bool:
    if participants is None or isinstance(participants, pd.DataFrame):
        return False
    return Path(participants).is_dir()


def _cohort_of(study: Study, participants: Any) -> Cohort | None:
    """Return the study's cohort: the folder that the user gave, or the one that it came from."""
    kind = study.manifest["kind"].replace("study", "cohort")
    if _is_folder(participants):
        cohort = Cohort.open(participants, kind)
        if not _holds_its_people(cohort, study):
            raise InputError(
                f"--participants {cohort.path} has another input, or other people, than the cohort "
                f"of {study.name}. If its ids are the same people's, give its participants.tsv."
            )
        return cohort
    if way := study.summary.get("cohort_folder"):
        with suppress(InputError):
            cohort = Cohort.open(study.path / way, kind)
            if _holds_its_people(cohort, study):
                return cohort
    return None


def _holds_its_people(cohort: Cohort, study: Study) -> bool:
    """Whether a cohort's ids are the study's people. Its folder may have been reused for others."""
    if sources_of(cohort) != sources_of(study):
        return False
    if cohort.manifest["fingerprint"] == study.summary.get("cohort_fingerprint"):
        return True
    # People were added or prepared again. The columns that both have must then bear the ids out.
    ours, theirs = (folder.people.drop_duplicates(ID).set_index(ID) for folder in (study, cohort))
    ids, names = ours.index.intersection(theirs.index), ours.columns.intersection(theirs.columns)
    ours, theirs = ours.loc[ids, names], theirs.loc[ids, names]
    agreeing = (ours == theirs).sum() >= 0.9 * (ours.notna() & theirs.notna()).sum()
    return not ours.empty and bool(agreeing.all())


def _with_cohort_columns(study: Study, table: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """Add the columns that the study did not keep. For its own, the study's values hold."""
    people, kept = cohort.people, {name.casefold() for name in table}
    further = people[[name for name in people if name.casefold() not in kept]]
    if people[ID].is_unique:
        ours, theirs = table[ID], people[ID]
    else:  # a row for each recording, and those of one person can differ
        ours = study.table("models/recordings")["origin"]
        theirs = cohort.table("recordings")["origin"]
    further = further.set_axis(theirs)[~theirs.duplicated().to_numpy()]
    return table.join(further.reindex(ours).set_axis(table.index))


def _check_columns(
    study: Study, table: pd.DataFrame, choices: dict[str, Any], options: dict[str, Any]
) -> None:
    typed = [*options["by"], *options["confound"], choices["groups"], choices["blocks"]]
    names = [column_of(name) for name in typed if name]
    for name in [*names, *map(condition_column, choices["where"])]:
        if not has_column(table, name):
            raise InputError(
                f"{study.name} has no column {name}, as it keeps only those that it used, and its "
                "cohort was not found. Give the cohort's folder, or a table, as --participants."
            )
