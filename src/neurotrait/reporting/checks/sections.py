"""The tables and pictures of the checks' sections, for the templates in checks/."""

from typing import Any

from neurotrait.reporting.checks import figures, subgroups
from neurotrait.reporting.drawing import picture
from neurotrait.reporting.words import trait_name
from neurotrait.storage.folders import Study
from neurotrait.study.summary import CheckedSummary, read_summary
from neurotrait.study.targets import Target, stored_target

_MOST_GAPS = 200


def content(study: Study) -> dict[str, Any]:
    """Return the sections' variables. A study holds only the tables of the checks that ran."""
    summary = read_summary(study, CheckedSummary)
    target = stored_target(summary)
    variables: dict[str, Any] = {
        "trait": trait_name(summary),
        "checks": summary.checks,
        "n_hidden_subgroups": subgroups.count_hidden(study),
    }
    if summary.checks:
        variables["associations"] = study.table("associations")
        variables["confounds"] = study.table("confounds")
    variables |= _models(study, summary.model_titles, target)
    variables |= _subgroups(study, target)
    variables |= _sample_sizes(study, summary.model_titles, target)
    return variables


def _models(study: Study, titles: dict[str, str], target: Target) -> dict[str, Any]:
    if not study.has("models.tsv"):
        return {}
    models = study.table("models")
    if len(models) < 2:  # nothing to compare
        return {"models": models}
    height = 0.9 + 0.32 * len(models)
    return {
        "models": models,
        "models_figure": picture(figures.draw_models, models, titles, target, size=(9, height)),
    }


def _subgroups(study: Study, target: Target) -> dict[str, Any]:
    if not study.has("subgroups.tsv"):
        return {}
    table = subgroups.table_to_show(study, "subgroups")
    if table.empty:
        return {}
    gaps = subgroups.gaps_to_show(study, target)
    n_gaps = len(gaps)
    if n_gaps > _MOST_GAPS:
        gaps = gaps.loc[gaps["gap"].abs().nlargest(_MOST_GAPS).index]
    height = 1.1 + 0.28 * len(table)
    return {
        "subgroups": table,
        "gaps": gaps,
        "n_gaps": n_gaps,
        "fairness_figure": picture(figures.draw_subgroups, table, target, size=(9, height)),
    }


def _sample_sizes(study: Study, titles: dict[str, str], target: Target) -> dict[str, Any]:
    if not study.has("sample_sizes.tsv"):
        return {}
    table = study.table("sample_sizes")
    return {
        "sample_sizes": table,
        "sample_sizes_figure": picture(
            figures.draw_sample_sizes, table, titles, target, size=(7, 3.6)
        ),
    }
