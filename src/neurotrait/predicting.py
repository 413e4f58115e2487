"""Applying a saved study of either kind to new people."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from neurotrait.cohorts.origins import coding_pairs, refuse_unexplained, unexplained
from neurotrait.errors import InputError, listing
from neurotrait.options import PathLike
from neurotrait.storage.draft import write_table
from neurotrait.storage.folders import Cohort, Study
from neurotrait.study.arms import Part, as_one_batch
from neurotrait.study.sample import Sample
from neurotrait.study.selection import select_new
from neurotrait.tables.participants import find_column


def predict_cohort(
    study: Study,
    path: PathLike,
    out: Path,
    where: Sequence[str],
    drop_shared: bool,
    model: str | None,
    device: str | None,
    overwrite: bool,
) -> pd.DataFrame:
    """Write the table of predictions, and return it with its `path` and `notes` in `attrs`."""
    kind = study.manifest["kind"]
    if kind not in ("fMRI study", "EEG study"):
        raise InputError(f"{study.path} holds an {kind}, which keeps no model.")
    if model and kind == "fMRI study":
        raise InputError(f"--model {model}: {study.path} is an fMRI study, and has no network.")
    cohort, training = Cohort.open(path, kind.replace("study", "cohort")), Sample.of_study(study)
    people = as_one_batch(cohort.people, training.within.get("harmonise"), cohort)
    new = Part(cohort, select_new(people, where, training))
    knows_truth = _check_codes(study, training, new)
    if kind == "fMRI study":
        from neurotrait.fmri.prediction import predict_people

        table = predict_people(study, new, drop_shared, device)
    else:
        from neurotrait.eeg.prediction import predict_recordings

        table = predict_recordings(study, new, drop_shared, model, device)
    if not knows_truth:
        table["truth"] = pd.Series(None, table.index, "str")
    study.check_unchanged()
    cohort.check_unchanged()
    write_table(table, out, overwrite)
    reasons: dict[str, dict[str, None]] = {}
    for id_, reason in new.sample.excluded:
        reasons.setdefault(reason, {})[id_] = None
    lost = [f"Left out ({reason}): {listing(ids)}." for reason, ids in reasons.items()]
    table.attrs.update(path=out, notes=[*new.sample.notes, *lost])
    return table


def _check_codes(study: Study, training: Sample, new: Part) -> bool:
    """Never take the new cohort's bare codes for the study's. Say if its target can be shown."""
    table, target = new.sample.table, new.sample.target
    pairs = coding_pairs(study, new.cohort)
    for name in training.coded_covariates:
        cells = table[find_column(table, name, "")]
        refuse_unexplained(cells, pairs, [study.name, new.name], training.table[name])
    if target in table and unexplained(table[target], pairs, training.table[training.target]):
        new.sample.notes.add(
            f"The column truth is empty, as nothing shows that {new.name} uses the codes of "
            f"{target} as the study did. The predictions are in the study's codes."
        )
        return False
    return True
