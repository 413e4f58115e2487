"""Applying a finished study of either kind to new people."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from neurotrait.cohorts.origins import coding_pairs, refuse_unexplained, unexplained
from neurotrait.cohorts.overlap import Subset, are_a_few_lookalikes, refuse_shared, shared_people
from neurotrait.errors import listing
from neurotrait.execution.tasks import distinct
from neurotrait.notes import Notes
from neurotrait.storage.draft import write_table
from neurotrait.storage.folders import Cohort, Study
from neurotrait.storage.parts import Parts
from neurotrait.study.analysis import Modality
from neurotrait.study.models import Application, Inputs, Store, TrainingSet
from neurotrait.study.options import PredictOptions
from neurotrait.study.people.arms import Arm, Role, with_batch_column
from neurotrait.study.people.choosing import choose_new_people
from neurotrait.study.people.nuisance import nuisance_in_new_people, nuisance_in_training
from neurotrait.study.people.sample import Sample
from neurotrait.study.results import prediction_table
from neurotrait.tables.ids import ID
from neurotrait.tables.participants import find_column
from neurotrait.tables.result import ResultTable


def predict_cohort(modality: Modality, study: Study, options: PredictOptions) -> ResultTable:
    """Write the table of predictions, and return it."""
    notes = Notes()
    training = Sample.of_study(study)
    cohort = Cohort.open(options.cohort, modality.cohort_kind)
    people = with_batch_column(cohort.people, training.harmonise, cohort)
    new = Arm(Role.TEST, cohort, choose_new_people(people, options.where, training))
    _check_covariate_codes(study, training, new)
    shows_truth = _knows_target_codes(study, training, new, notes)
    new = _without_training_people(modality, study, training, new, options.drop_shared, notes)

    table = _predict(modality, study, training, new, options, notes)
    if not shows_truth:
        table["truth"] = pd.Series(None, table.index, "str")
    study.check_unchanged()
    cohort.check_unchanged()
    write_table(table, options.out, options.overwrite)
    _note_exclusions(new.sample, notes)
    return ResultTable.of(table, options.out, notes)


def _predict(
    modality: Modality,
    study: Study,
    training: Sample,
    new: Arm,
    options: PredictOptions,
    notes: Notes,
) -> pd.DataFrame:
    """Return the main model's rows, and then those of each other model that can be applied."""
    from neurotrait.execution.device import choose_workers

    workers = choose_workers(1, None, options.device)
    saved = modality.restore(study, new, options, notes)
    cases = replace(new, sample=new.sample.cases())
    kept = None
    if saved.training is not None:
        inputs = Inputs(saved.training, nuisance_in_training(training))
        kept = TrainingSet(inputs, training.labels, ~training.set_aside)

    with TemporaryDirectory() as scratch:
        application = Application(
            study=study,
            options=options,
            target=training.target,
            kept=kept,
            new=Inputs(saved.new, nuisance_in_new_people(cases, study, training, notes)),
            store=Store(Parts(Path(scratch)), "predict"),
            device=workers.device,
        )
        preparation = []
        for model in [saved.main, *saved.others]:
            preparation += model.preparation([saved.training, saved.new], application.store)
        workers.run([distinct(preparation)], application.store.parts, title="Computing features")

        main_scores = application.scores_of(saved.main)
        assert main_scores is not None
        tables = [prediction_table(cases, main_scores)]
        for model in saved.others:
            scores = application.scores_of(model)
            if scores is not None:
                tables.append(prediction_table(cases, scores, model=model.name))
    table = pd.concat(tables, ignore_index=True)
    # The other models have no value in a column such as `parcel`, which must stay whole numbers.
    for name in tables[0].select_dtypes("integer"):
        if table[name].hasnans:
            table[name] = table[name].astype("Int64")
    return table


def _without_training_people(
    modality: Modality, study: Study, training: Sample, new: Arm, drop: bool, notes: Notes
) -> Arm:
    """Refuse the people whom the study trained on, or with `--drop-shared` leave them out."""
    trained_on = Subset(study, training.table[~training.set_aside], training.groups)
    shared = shared_people(trained_on, new.subset, modality.same_data, notes)
    was_trained_on = new.sample.table[ID].isin([pair.test_id for pair in shared])
    if shared and not drop and are_a_few_lookalikes(shared, new.subset):
        notes.add(
            "Some people's data are so like those of people in the study's training set that they "
            "may be the same people. If so, their predictions are too accurate. To leave them "
            "out, give --drop-shared.",
            about=new.sample.table[ID][was_trained_on].unique(),
        )
        return new
    if shared and (not drop or was_trained_on.all()):
        refuse_shared(new.name, shared, "Give --drop-shared to predict for any others.")
    return replace(new, sample=new.sample.without(was_trained_on, "the study was trained on them"))


def _check_covariate_codes(study: Study, training: Sample, new: Arm) -> None:
    """Refuse an adjusted column whose bare codes may mean other things than in the study."""
    table = new.sample.table
    pairs = coding_pairs(study, new.cohort)
    for name in training.coded_covariates:
        cells = table[find_column(table, name, "")]
        refuse_unexplained(cells, pairs, [study.name, new.name], training.table[name])


def _knows_target_codes(study: Study, training: Sample, new: Arm, notes: Notes) -> bool:
    """Whether the new people's target, if they have one, may stand beside the predictions."""
    table, column = new.sample.table, new.sample.target.column
    if column not in table:
        return True
    pairs = coding_pairs(study, new.cohort)
    if not unexplained(table[column], pairs, training.table[training.target.column]):
        return True
    notes.add(
        "The output's column truth was left empty, because nothing shows that the codes of "
        f"{column} mean the same in {new.name} as in the study. The predictions use the study's "
        "codes."
    )
    return False


def _note_exclusions(sample: Sample, notes: Notes) -> None:
    ids_by_reason = defaultdict(list)
    for id_, reason in dict.fromkeys(sample.excluded):
        ids_by_reason[reason].append(id_)
    for reason, ids in ids_by_reason.items():
        notes.add(f"No prediction was made for {listing(ids)}. Reason: {reason}.")
