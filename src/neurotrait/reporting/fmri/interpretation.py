"""The sections that look behind an fMRI study's scores: stability, overlap, function and volume."""

from typing import Any

import pandas as pd

from neurotrait.cohorts.disclosure import notes_to_show
from neurotrait.fmri.summary import FmriSummary
from neurotrait.reporting.checks.models import model_tables
from neurotrait.reporting.drawing import picture
from neurotrait.reporting.fmri import interpretation_figures as figures
from neurotrait.storage.folders import Study
from neurotrait.study.targets import stored_target


def content(study: Study, summary: FmriSummary, parcels: pd.DataFrame) -> dict[str, Any]:
    """Return the variables of fmri/interpretation.html. `parcels` is ranked, the best first."""
    interpretation = summary.interpretation
    results = parcels.filter(regex="^(parcel$|significant|confounded|found)")
    top_parcels = study.table("top_parcels").merge(results, on="parcel")
    predictions = _held_out_predictions(study, best=parcels.iloc[0])
    variables = {
        "interpretation": interpretation,
        "interpretation_notes": notes_to_show(interpretation.notes),
        "top_parcels": top_parcels,
        "overlap_figure": picture(figures.draw_overlap, predictions, summary, size=(9, 3)),
    }
    if summary.tests:
        variables["stability"] = study.table("stability")
        variables["stability_figure"] = picture(
            figures.draw_stability, parcels, summary, size=(6, 4.6)
        )
    if interpretation.literature:
        variables |= _decoding(study, top_parcels[~top_parcels["confounded"]])
    if interpretation.volumes:
        variables["volume_correlations"] = study.table("volume_correlations")
        variables["volume_figure"] = picture(
            figures.draw_volumes, study.table("volume_parcels"), summary, size=(9, 3.2)
        )
    if interpretation.matched:
        chance = stored_target(summary).chance
        subsamples = study.table("subsamples")
        variables["matched_figure"] = picture(
            figures.draw_matched, subsamples, interpretation.matched, chance, size=(9, 3.6)
        )
    return variables


def _held_out_predictions(study: Study, best: pd.Series) -> dict[str, pd.DataFrame]:
    """Return, by title, the predictions of the whole brain (if it ran) and of the best parcel."""
    # The predictions for a test cohort have no fold.
    by_model = study.table("model_predictions").dropna(subset="fold")
    by_parcel = study.predictions.dropna(subset="fold")
    rows = model_tables(study)[0].rows
    is_confounded = any(row.name == "whole_brain" and row.confounded_by for row in rows)
    whole_brain = _marked("Whole brain", is_confounded)
    best_parcel = _marked(f"Best parcel ({best['parcel']})", best["confounded"])
    predictions = {
        whole_brain: by_model[by_model["model"] == "whole_brain"],
        best_parcel: by_parcel[by_parcel["parcel"] == best["parcel"]],
    }
    return {title: rows for title, rows in predictions.items() if len(rows)}


def _marked(title: str, is_confounded: bool) -> str:
    return f"{title}, confounded" if is_confounded else title


def _decoding(study: Study, top_parcels: pd.DataFrame) -> dict[str, Any]:
    """Show the behavioural domains that are significant for the top parcels."""
    decoded = study.table("decoding").query("significant").merge(top_parcels["parcel"])
    if decoded.empty:
        return {}
    height = 1.2 + 0.26 * decoded["domain"].nunique()
    return {
        "decoded": decoded.sort_values("likelihood", ascending=False),
        "domains_figure": picture(figures.draw_domains, decoded, size=(9, height)),
    }
