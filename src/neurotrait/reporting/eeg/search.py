"""The page of a search over networks and their settings."""

from typing import Any

from neurotrait.eeg.summary import SearchSummary
from neurotrait.errors import counted
from neurotrait.reporting.drawing import picture
from neurotrait.reporting.eeg.search_figure import draw_trials
from neurotrait.reporting.words import Answer, measure_name
from neurotrait.storage.folders import Study
from neurotrait.study.summary import read_summary
from neurotrait.study.targets import stored_target


def answer(study: Study) -> Answer:
    """Say which network did best, and how to score it on people whom the search never saw."""
    summary = read_summary(study, SearchSummary)
    options = study.manifest["options"]
    measure = measure_name(stored_target(summary))
    trials = counted(options["trials"], "trial")
    validation_people = counted(summary.n_validation, "person")
    untouched_people = counted(summary.n_untouched, "person")
    return Answer(
        f"The best of {trials} used the network {summary.best.model}.",
        f"It reached a {measure} of {summary.balanced_accuracy:.1%} in the validation set of "
        f"{validation_people}. That score is too optimistic to report, because the search chose "
        f"the trial by it. The search left a test set of {untouched_people} unseen. For a score "
        "that you can report, run eeg study on the same people and target with these options: "
        f"{_flags_of_best_trial(summary, options)}",
    )


def content(study: Study) -> dict[str, Any]:
    """Return the variables of eeg/search.html."""
    summary = read_summary(study, SearchSummary)
    trials = study.table("trials")
    return {
        "summary": summary,
        "trials": trials,
        "models": study.table("models"),
        "search_figure": picture(draw_trials, trials, stored_target(summary), size=(9, 3.4)),
    }


def _flags_of_best_trial(summary: SearchSummary, options: dict[str, Any]) -> str:
    """Write the options with which `eeg study` repeats the best trial."""
    best = summary.best
    flags = [
        f"--model {best.model}",
        f"--learning-rate {best.learning_rate:.3g}",
        f"--weight-decay {best.weight_decay:.3g}",
        f"--dropout {best.dropout:.3g}",
    ]
    if best.augment:
        flags.append("--augment")
    for name in ("epochs", "batch_size", "train_size", "groups"):
        if options[name] and name not in summary.by_default:
            flags.append(f"--{name.replace('_', '-')} {options[name]}")
    if not summary.own_test_set:
        flags.append("--participants <this folder>/split.tsv")
    return " ".join(flags)
