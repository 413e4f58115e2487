"""The tables and pictures of the checks' sections, for the templates in checks/."""

from typing import Any

import pandas as pd

from neurotrait.reporting.checks import figures, subgroups
from neurotrait.reporting.checks.models import model_tables
from neurotrait.reporting.drawing import picture
from neurotrait.reporting.words import trait_name
from neurotrait.stats.subgroups import GAP
from neurotrait.storage.folders import Study
from neurotrait.study.summary import CheckedSummary, read_summary
from neurotrait.study.targets import Target, stored_target

_MOST_GAPS = 60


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
    variables |= _models(study, target)
    variables |= _subgroups(study, target)
    variables |= _sample_sizes(study, summary.model_titles, target)
    return variables


def _models(study: Study, target: Target) -> dict[str, Any]:
    if not study.has("models.tsv"):
        return {}
    models, tables = study.table("models"), model_tables(study)
    variables = {"models": models, "model_tables": tables}
    if len(models) > 1:
        size = (9, 0.9 + 0.32 * len(models))
        variables["models_figure"] = picture(figures.draw_models, tables[0], target, size=size)
    return variables


def _subgroups(study: Study, target: Target) -> dict[str, Any]:
    if not study.has("subgroups.tsv"):
        return {}
    table = subgroups.table_to_show(study, "subgroups")
    if table.empty:
        return {}
    gaps = subgroups.gaps_to_show(study, target)
    height = 1.1 + 0.28 * len(table)
    return {
        "subgroups": table,
        "gaps": _most_telling(gaps),
        "n_gaps": len(gaps),
        "fairness_figure": picture(figures.draw_subgroups, table, target, size=(9, height)),
    }


def _most_telling(gaps: pd.DataFrame) -> pd.DataFrame:
    """Shorten a long table of gaps. The widest of each column and verdict stays, to be quoted."""
    if len(gaps) <= _MOST_GAPS:
        return gaps
    gaps = gaps.sort_values("gap", key=abs, ascending=False, kind="stable")
    is_quoted = ~gaps.duplicated(["by", "verdict"])
    priority = 2 * is_quoted + (gaps["verdict"] == GAP)
    return gaps.loc[priority.sort_values(ascending=False, kind="stable").index[:_MOST_GAPS]]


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
