"""The page of an EEG study."""

from typing import Any

from neurotrait.eeg.summary import EegSummary
from neurotrait.errors import counted
from neurotrait.reporting.checks.subgroups import table_to_show
from neurotrait.reporting.drawing import picture
from neurotrait.reporting.eeg import head_maps
from neurotrait.reporting.eeg import study_figures as figures
from neurotrait.reporting.words import Answer, chance_phrase, measure_name, score_phrase
from neurotrait.stats.permutations import ALPHA
from neurotrait.storage.folders import Study
from neurotrait.study.summary import read_summary
from neurotrait.study.targets import stored_target


def answer(study: Study) -> Answer:
    """Say whether the trait is detectable, and how accurately."""
    summary = read_summary(study, EegSummary)
    target = stored_target(summary)
    trait = target.in_words()
    evidence = _scores(summary)
    signs = [summary.ci_low > target.chance]
    if summary.p is not None:
        signs.append(summary.p <= ALPHA)
    if all(signs):
        return Answer(f"{trait} is detectable from the EEG.", evidence)
    if any(signs):
        evidence += (
            f" A detection needs both an interval above {target.chance:.0%} and a p of {ALPHA} "
            "or less."
        )
    return Answer(
        f"{trait} was not detected from the EEG.",
        f"{evidence} A small effect can go undetected in a sample of this size.",
    )


def content(study: Study) -> dict[str, Any]:
    """Return the variables of eeg/study.html."""
    summary = read_summary(study, EegSummary)
    target = stored_target(summary)
    seeds = study.table("seeds").query("role == 'training'")
    curves = study.table("learning_curves")
    predictions = study.predictions.dropna(subset="fold")  # those for a test cohort have no fold
    variables = {
        "summary": summary,
        "tests": summary.tests,
        "seeds": seeds,
        "by_seed_figure": picture(figures.draw_seeds, seeds, summary, size=(9, 3.2)),
        "curves_figure": picture(figures.draw_training, curves, target, size=(9, 3.2)),
        "confusion_figure": picture(figures.draw_confusion, predictions, summary, size=(4.4, 3.2)),
    }
    return variables | _subgroups_by_class(study, summary) | head_maps.content(study, summary)


def _scores(summary: EegSummary) -> str:
    """State the held-out score, its spread over seeds, and the score in each test cohort."""
    people = counted(summary.n_tested, "person")
    measure = measure_name(stored_target(summary))
    chance = chance_phrase(summary, summary.permuted_mean)
    sentences = [f"In {people}, held-out {measure} is {score_phrase(summary)}, {chance}."]
    if summary.standard_error is not None:
        sentences.append(
            f"Its standard error over {summary.n_seeds} seeds is "
            f"{100 * summary.standard_error:.1f} points, which reflects only the luck of "
            "training and splitting."
        )
    for test in summary.tests:
        sentences.append(
            f"In the test cohort {test.name} ({counted(test.n_tested, 'person')}) it is "
            f"{score_phrase(test)}."
        )
    return " ".join(sentences)


def _subgroups_by_class(study: Study, summary: EegSummary) -> dict[str, Any]:
    if not study.manifest["options"]["by"]:
        return {}
    cells = table_to_show(study, "subgroup_classes")
    if cells.empty:
        return {}
    height = 1.2 + 0.45 * cells.groupby(["by", "level"]).ngroups
    return {
        "subgroup_classes": cells,
        "subgroup_gaps": table_to_show(study, "subgroup_gaps"),
        "subgroups_figure": picture(figures.draw_subgroups, cells, summary, size=(9, height)),
    }
