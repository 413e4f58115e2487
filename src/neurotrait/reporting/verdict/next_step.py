"""The one thing to do next, with the option that does it."""

import shlex

from neurotrait.reporting.verdict.records import Judged
from neurotrait.reporting.verdict.variables import named, noteworthy
from neurotrait.reporting.words import joined
from neurotrait.stats.permutations import ALPHA
from neurotrait.storage.kinds import Kind
from neurotrait.study.checks.columns import is_measure, read_column
from neurotrait.study.summary import Obstacle, Verdict
from neurotrait.tables.measures import site_column
from neurotrait.tables.numbers import AS_NUMBER, whole_numbers

_MORE_EPOCHS = 3


def next_step(main: Judged, tests: list[Judged]) -> str:
    """Mend the gravest fault, or else take the result one step further."""
    if main.cohort.verdict != Verdict.DETECTED:
        return _remedy(main)
    for test in tests:
        if test.cohort.verdict != Verdict.DETECTED:
            return _remedy(test)
    partial = noteworthy(main)
    if not partial.empty:
        partial = partial[(partial["p_target"] <= ALPHA) & partial["confound"].isin(_open(main))]
    if not partial.empty:
        column = partial["confound"].iloc[0]
        return f"See how much is left without {named(main, [column])}: {_control(main, column)}."
    return _further(main, tests)


def _remedy(judged: Judged) -> str:
    cohort = judged.cohort
    if cohort.inconclusive_because and not (cohort.inseparable and _is_of_model(judged)):
        return _overcome(judged, cohort.inconclusive_because)
    if cohort.inseparable:
        column = cohort.inseparable[0]
        return (
            f"Add people so that both classes occur at the same values of {column}. No option can "
            f"separate the two. If {column} is a part of the trait, give --ignore {_typed(column)}."
        )
    if cohort.verdict == Verdict.CONFOUNDED:
        return _remove_confound(judged)
    if judged.test:
        return _after_failed_transfer(judged)
    if judged.study.kind == Kind.AUDIT or judged.study.manifest["options"]["learning_curve"]:
        return "Report the interval's upper end. Only more people can rule out a smaller effect."
    return "Give --learning-curve to see whether more people would help."


def _is_of_model(judged: Judged) -> bool:
    """Whether the obstacle is a poor model, which is not worth mending in a hopeless sample."""
    return judged.cohort.inconclusive_because in (Obstacle.ONE_CLASS, Obstacle.NOT_LEARNED)


def _overcome(judged: Judged, obstacle: Obstacle) -> str:
    options = judged.study.manifest["options"]
    match obstacle:
        case Obstacle.TOO_FEW_PERMUTATIONS:
            return "Give --permutations 999 or more."
        case Obstacle.TOO_FEW_PEOPLE if judged.cohort.scored_within:
            return (
                f"Add people, so that each {joined(judged.cohort.scored_within)} has both classes."
            )
        case Obstacle.TOO_FEW_PEOPLE:
            return "Add people of both classes, or join cohorts with neurotrait pool."
        case Obstacle.NOT_CHECKED:
            return "Run the same command again with --overwrite."
        case Obstacle.ONE_CLASS if judged.study.kind == Kind.AUDIT:
            return "Choose a better cut-off on other people, and give it as --threshold."
        case Obstacle.ONE_CLASS if judged.test:
            return _after_failed_transfer(judged)
        case Obstacle.ONE_CLASS if judged.study.kind == Kind.FMRI_STUDY:
            if len(options["C"]) * len(options["gamma"]) == 1:
                return "Leave out --C and --gamma, so that the classifier is tuned."
            return (
                "Even out the classes with neurotrait match, and give its table as --participants."
            )
    epochs = _MORE_EPOCHS * options["epochs"]
    return f"Train for longer, with --epochs {epochs} or a smaller --batch-size."


def _after_failed_transfer(judged: Judged) -> str:
    is_harmonised = "harmonise" in judged.summary.within
    if judged.study.kind == Kind.FMRI_STUDY and not is_harmonised:
        return "Give --harmonise cohort, which removes each cohort's own offset and scale."
    if judged.cohort.verdict == Verdict.INCONCLUSIVE:
        return "Join the cohorts with neurotrait pool, so that the model trains on both."
    return f"Study {judged.name} by itself, to see whether the trait is detectable there at all."


def _remove_confound(judged: Judged) -> str:
    uncontrolled = [name for name in judged.cohort.confounded_by if name in _open(judged)]
    if not uncontrolled:
        names = named(judged, judged.cohort.confounded_by)
        return (
            f"Report the score that allows for {names}. Only more people can narrow its interval."
        )
    column = uncontrolled[0]
    if judged.test:
        return (
            f"Match the classes of {judged.name} on {column} with neurotrait match, and "
            "prepare it again with that table."
        )
    return f"Run the study again without the effect of {column}: {_control(judged, column)}."


def _open(judged: Judged) -> list[str]:
    """Name the nuisance columns that the study does not control yet."""
    cohort = judged.cohort
    return [name for name in cohort.nuisance if name not in [*cohort.scored_within, *cohort.adjust]]


def _control(judged: Judged, column: str) -> str:
    """Say which option controls a column, to follow a colon."""
    people, typed = judged.study.people, _typed(column)
    if column not in people:  # a date, which a study does not keep
        return f"give --blocks {typed}"
    values = read_column(people, column)
    if judged.study.kind == Kind.FMRI_STUDY:
        could_be_codes = values.dtype == float and whole_numbers(people[column])
        return f"give --adjust {_typed(column + AS_NUMBER) if could_be_codes else typed}"
    if not is_measure(values):
        return f"give --blocks {typed}"
    target = _typed(judged.summary.target)
    return (
        f"run neurotrait match on this folder's participants.tsv with --target {target} --on "
        f"{typed}, and give its table as --participants"
    )


def _further(main: Judged, tests: list[Judged]) -> str:
    """Suggest the next question, for a result that has passed every check so far."""
    options, people = main.study.manifest["options"], main.study.people
    is_audit = main.study.kind == Kind.AUDIT
    if not (is_audit or tests or "leave_out" in main.summary.within):
        site = site_column(people.drop(columns=main.summary.target))
        if site and main.summary.cross_validated:
            return f"Test whether it transfers to other sites, with --leave-out {_typed(site)}."
        return "Test whether it transfers to another cohort, with --test COHORT."
    if not options["by"]:
        kinds = main.cohort.nuisance
        column = next((name for name in kinds if kinds[name] in ("sex", "age")), "COLUMN")
        return f"Check that subgroups are classified equally well, with --by {_typed(column)}."
    return "Report the result with its interval, and with the gaps between subgroups."


def _typed(column: str) -> str:
    """Quote a column's name, so that it stays one harmless word if it is pasted into a shell."""
    return shlex.quote(column)
