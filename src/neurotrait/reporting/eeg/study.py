"""The page of an EEG study."""

from typing import Any

from neurotrait.eeg.summary import EegSummary
from neurotrait.reporting.checks.subgroups import table_to_show
from neurotrait.reporting.drawing import picture
from neurotrait.reporting.eeg import head_maps
from neurotrait.reporting.eeg import study_figures as figures
from neurotrait.storage.folders import Study
from neurotrait.study.summary import read_summary
from neurotrait.study.targets import stored_target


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
