"""Every study of a plan in one table and one figure."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from neurotrait.errors import shorten
from neurotrait.reporting.drawing import BLUE, ORANGE, percent_axis, picture
from neurotrait.storage.folders import Study


def content(studies: Mapping[str, Study]) -> dict[str, Any]:
    rows = [
        {
            "study": name,
            "trained_on": study.summary["cohort"],
            "tested_on": own.get("name", study.summary["cohort"]),
        }
        | {"transfer": "name" in own, "n": own.get("n_tested", own["n_participants"])}
        | {
            key: own.get(key)
            for key in ("balanced_accuracy", "standard_error", "ci_low", "ci_high")
        }
        for name, study in studies.items()
        if "search" not in study.manifest["kind"]
        for own in (study.summary, *study.summary["tests"])
    ]
    table = pd.DataFrame(rows)
    searches = {
        name: own.table("models")
        for name, own in studies.items()
        if "search" in own.manifest["kind"]
    }
    return {
        "searches": {
            name: own.set_index("model").to_dict("index") for name, own in searches.items()
        },
        "models": list(dict.fromkeys(model for own in searches.values() for model in own["model"])),
        "scores": table,
        "bars": len(rows) and picture(_bars, table, size=(9, 1.1 + 0.27 * len(rows))),
    }


def _bars(figure: Any, table: pd.DataFrame) -> None:
    axes = figure.subplots()
    for transfer, colour, hatch, label in (
        (False, BLUE, "", "held-out people of the same cohort"),
        (True, ORANGE, "//", "test cohort"),
    ):
        own = table[table["transfer"] == transfer]
        if len(own):
            errors = own["standard_error"].astype(float).fillna(0)
            axes.barh(
                own.index,
                own["balanced_accuracy"],
                xerr=errors,
                color=colour,
                hatch=hatch,
                edgecolor="white",
                label=label,
            )
    axes.axvline(0.5, color="black", linewidth=0.8)
    axes.set_yticks(
        table.index, [shorten(text, 50) for text in table["study"] + " → " + table["tested_on"]]
    )
    axes.set(xlim=(0, 1.02), ylim=(len(table) - 0.4, -0.6))
    percent_axis(axes.xaxis, "Balanced accuracy")
    figure.legend(loc="outside upper center", ncols=2)
