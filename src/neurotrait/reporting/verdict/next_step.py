"""The one thing to do next, with the option that does it."""

from dataclasses import replace

from neurotrait.errors import InputError
from neurotrait.reporting.verdict.records import Judged
from neurotrait.reporting.verdict.removal import how_to_remove, option
from neurotrait.reporting.verdict.variables import named, noteworthy
from neurotrait.reporting.words import joined
from neurotrait.stats.permutations import ALPHA
from neurotrait.storage.kinds import Kind
from neurotrait.study.checks.columns import MEASURED
from neurotrait.study.design.planner import leave_out_folds
from neurotrait.study.people.controls import with_one_fold_each
from neurotrait.study.people.sample import Sample
from neurotrait.study.summary import Obstacle, Verdict
from neurotrait.tables.measures import site_column
from neurotrait.tables.numbers import column_of

_MORE_EPOCHS = 3
_UNEVEN_CLASSES = 1.5
# A trait can include these. It never includes a site, a date or the quality of a recording.
_KINDS_OF_THE_PERSON = ("age", "sex", "head size", "motion", "mean_fd")


def next_step(main: Judged, tests: list[Judged]) -> str:
    """Mend the gravest fault, or else take the result one step further."""
    for judged in (main, *tests):
        if judged.cohort.verdict != Verdict.DETECTED:
            return _remedy(judged, tests)
    found = noteworthy(main)
    partly_explaining = _uncontrolled(main, list(found["column"][found["p_target"] <= ALPHA]))[:1]
    if partly_explaining:
        how = how_to_remove(main, tests, partly_explaining)
        return f"See how much is left without {named(main, partly_explaining)}: {how}"
    return _further(main, tests)


def _remedy(judged: Judged, tests: list[Judged]) -> str:
    cohort = judged.cohort
    obstacle = cohort.inconclusive_because
    # A better model is of no use while the sample cannot separate the trait from a confound.
    if cohort.inseparable and obstacle in (None, Obstacle.ONE_CLASS, Obstacle.NOT_LEARNED):
        return _separate(judged, cohort.inseparable[0])
    if obstacle:
        return _overcome(judged, obstacle)
    if cohort.verdict == Verdict.CONFOUNDED:
        return _remove_confounds(judged, tests)
    if judged.test:
        return _after_failed_transfer(judged)
    if judged.is_audit or judged.options["learning_curve"]:
        return "Report the interval's upper end. Only more people can rule out a smaller effect."
    return "Give --learning-curve to see whether more people would help."


def _separate(judged: Judged, column: str) -> str:
    advice = (
        f"{_add_people(judged)}, so that both classes occur at the same values of {column}. No "
        "option can separate the two."
    )
    was_named = column in map(column_of, judged.options["confound"])
    if judged.test or was_named or judged.cohort.nuisance[column] not in _KINDS_OF_THE_PERSON:
        return advice
    return f"{advice} If {column} is a part of the trait, give {option('--ignore', column)}."


def _add_people(judged: Judged) -> str:
    return f"Add people to {judged.name}" if judged.test else "Add people"


def _overcome(judged: Judged, obstacle: Obstacle) -> str:
    match obstacle:
        case Obstacle.TOO_FEW_PERMUTATIONS:
            return "Give --permutations 999 or more."
        case Obstacle.NOT_CHECKED:
            return "Run the same command again with --overwrite."
        case Obstacle.TOO_FEW_PEOPLE:
            blocks = joined(judged.cohort.scored_within)
            where = f"each {blocks} has" if blocks else "there are"
            return f"{_add_people(judged)}, so that {where} more of both classes."
        case Obstacle.ONE_CLASS if judged.test:
            return _after_failed_transfer(judged)
        case _:
            return _improve_model(judged)


def _improve_model(judged: Judged) -> str:
    """Mend a model that gave nearly everyone one class, or that learned nothing."""
    options = judged.options
    if judged.is_audit and "auc" in judged.study.summary:
        return "Choose a better cut-off on other people, and give it as --threshold."
    if judged.is_audit:
        return "Add the model's scores as the column score, and give a cut-off as --threshold."
    if judged.study.kind == Kind.EEG_STUDY:
        epochs = _MORE_EPOCHS * options["epochs"]
        return f"Train for longer, with --epochs {epochs} or a smaller --batch-size."
    if len(options["C"]) * len(options["gamma"]) == 1:
        return "Leave out --C and --gamma, so that the classifier is tuned."
    sizes = judged.cohort.classes.values()
    if max(sizes) >= _UNEVEN_CLASSES * min(sizes):
        return "List equally many people of each class in a table, and give it as --participants."
    return "Add people of both classes, so that the classifier has more to learn from."


def _after_failed_transfer(judged: Judged) -> str:
    if judged.study.kind == Kind.FMRI_STUDY and "harmonise" not in judged.summary.within:
        return "Give --harmonise cohort, which removes each cohort's own offset and scale."
    is_part_of_training_cohort = judged.name == judged.study.summary["cohort"]
    if is_part_of_training_cohort:
        return (
            "Give the conditions of --test-where as --where, to study those people by themselves."
        )
    if judged.cohort.verdict == Verdict.INCONCLUSIVE:
        return "Join the cohorts with neurotrait pool, so that the model trains on both."
    return f"Study {judged.name} by itself, to see whether the trait is detectable there at all."


def _remove_confounds(judged: Judged, tests: list[Judged]) -> str:
    cohort = judged.cohort
    columns = _uncontrolled(judged, cohort.confounded_by)
    if not columns:
        names = named(judged, cohort.confounded_by)
        return (
            f"Report the score that allows for {names}. Only more people can narrow its interval."
        )
    if not cohort.only_together:
        columns = columns[:1]
    names = named(judged, columns)
    if not judged.test:
        command = "audit" if judged.is_audit else "study"
        how = how_to_remove(judged, tests, columns)
        return f"Repeat the {command} without the effect of {names}: {how}"
    if any(cohort.nuisance[name] in (MEASURED, "date") for name in columns):
        return f"Study {judged.name} by itself, where the effect of {names} can be removed."
    return (
        f"Match the classes of {judged.name} on {names} with neurotrait match. Prepare the matched "
        "people as a cohort, and give that as --test."
    )


def _uncontrolled(judged: Judged, columns: list[str]) -> list[str]:
    """Keep the nuisance columns that the study does not control yet."""
    cohort = judged.cohort
    controlled = [*cohort.scored_within, *cohort.adjust]
    return [name for name in columns if name in cohort.nuisance and name not in controlled]


def _further(main: Judged, tests: list[Judged]) -> str:
    """Suggest the next question, for a result that has passed every check so far."""
    cohort = main.cohort
    has_checked_the_table = any(kind != MEASURED for kind in cohort.nuisance.values())
    if not (has_checked_the_table or cohort.scored_within or cohort.ignored):
        return "Give --participants a table of age, sex and site, so that they can be checked."
    if not (main.is_audit or tests or "leave_out" in main.summary.within):
        site = _site_to_leave_out(main)
        if site:
            return f"Test whether it transfers to other sites, with {option('--leave-out', site)}."
        return "Test whether it transfers to another cohort, with --test COHORT."
    columns_by_kind = {kind: name for name, kind in cohort.nuisance.items()}
    column = columns_by_kind.get("sex") or columns_by_kind.get("age")
    if main.options["by"]:
        return "Report the result with its interval, and with the gaps between subgroups."
    if column:
        return f"Check that subgroups are classified equally well, with {option('--by', column)}."
    return "Report the result with its interval."


def _site_to_leave_out(judged: Judged) -> str | None:
    """Name the column of sites, unless `--leave-out` would refuse it."""
    sample = Sample.of_study(judged.study)
    site = site_column(sample.table.drop(columns=sample.target.column))
    if site is None or not judged.summary.cross_validated:
        return None
    try:
        leave_out_folds(with_one_fold_each(replace(sample.having(site), leave_out=site)), site)
    except InputError:
        return None
    return site
