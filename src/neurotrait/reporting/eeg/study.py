"""The page of an EEG study."""

from typing import Any

from neurotrait.errors import counted
from neurotrait.reporting.checks.subgroups import table_to_show
from neurotrait.reporting.drawing import picture
from neurotrait.reporting.eeg import study_figures as figures
from neurotrait.reporting.eeg.head_maps import draw_head_maps
from neurotrait.reporting.words import CHANCE, Answer, chance_phrase, score_phrase, trait_phrase
from neurotrait.stats.permutations import ALPHA
from neurotrait.storage.folders import Study


def answer(study: Study) -> Answer:
    """Say whether the trait is detectable, and how accurately."""
    summary = study.summary
    trait = trait_phrase(summary)
    evidence = _scores(summary)
    interval_above_chance = summary["ci_low"] > CHANCE
    if interval_above_chance and summary.get("p", 0) <= ALPHA:
        return Answer(f"{trait} is detectable from the EEG.", evidence)
    if interval_above_chance or summary.get("p", 1) <= ALPHA:
        evidence += f" A detection needs both an interval above 50% and a p of {ALPHA} or less."
    return Answer(
        f"{trait} was not detected from the EEG.",
        f"{evidence} A small effect can go undetected in a sample of this size.",
    )


def content(study: Study) -> dict[str, Any]:
    """Return the variables of eeg/study.html."""
    summary = study.summary
    seeds = study.table("seeds").query("role == 'training'")
    curves = study.table("learning_curves")
    predictions = study.predictions.dropna(subset="fold")  # those for a test cohort have no fold
    variables = {
        "seeds": seeds,
        "by_seed_figure": picture(figures.draw_seeds, seeds, summary, size=(9, 3.2)),
        "curves_figure": picture(figures.draw_training, curves, size=(9, 3.2)),
        "confusion_figure": picture(figures.draw_confusion, predictions, summary, size=(4.4, 3.2)),
    }
    return variables | _subgroups_by_class(study) | _head_maps(study)


def _scores(summary: dict[str, Any]) -> str:
    """State the held-out score, its spread over seeds, and the score in each test cohort."""
    people = counted(summary["n_tested"], "person")
    sentences = [
        f"In {people}, held-out balanced accuracy is {score_phrase(summary)}, "
        f"{chance_phrase(summary)}."
    ]
    if summary["standard_error"] is not None:
        sentences.append(
            f"Its standard error over {summary['n_seeds']} seeds is "
            f"{100 * summary['standard_error']:.1f} points, which reflects only the luck of "
            "training and splitting."
        )
    for test in summary["tests"]:
        sentences.append(
            f"In the test cohort {test['name']} ({counted(test['n_tested'], 'person')}) it is "
            f"{score_phrase(test)}."
        )
    return " ".join(sentences)


def _subgroups_by_class(study: Study) -> dict[str, Any]:
    if not study.manifest["options"]["by"]:
        return {}
    cells = table_to_show(study, "subgroup_classes")
    if cells.empty:
        return {}
    return {
        "subgroup_classes": cells,
        "subgroup_gaps": table_to_show(study, "subgroup_gaps"),
        "subgroups_figure": picture(figures.draw_subgroups, cells, study.summary, size=(9, 3.4)),
    }


def _head_maps(study: Study) -> dict[str, Any]:
    gradients = table_to_show(study, "gradients")
    of_everyone = gradients[gradients["by"] == "everyone"]
    height = 1 + 1.7 * len(gradients.groupby(["by", "level"]))
    return {
        "strongest_gradient": of_everyone.loc[of_everyone["gradient"].abs().idxmax()],
        "head_maps_figure": picture(draw_head_maps, gradients, study.summary, size=(9, height)),
    }
