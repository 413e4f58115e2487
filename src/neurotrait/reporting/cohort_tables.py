"""What the quality pages of both kinds of cohort show: sites, exclusions and flags."""

from collections import Counter
from typing import Any

import pandas as pd

from neurotrait.cohorts.exclusions import Uneven, classes_of, uneven_classes
from neurotrait.errors import counted
from neurotrait.storage.folders import Folder
from neurotrait.tables.measures import site_column


def by_site(people: pd.DataFrame, measures: pd.DataFrame, **summaries: Any) -> pd.DataFrame | None:
    """Summarise `measures`, which has the index of `people`, in each site. None without sites.

    `summaries` are as for `DataFrame.agg`. The result's index is named after the sites' column.
    """
    column = site_column(people)
    if column is None:
        return None
    sites = classes_of(people[column]).fillna("n/a").rename(column)
    return measures.groupby(sites).agg(**summaries)


def exclusions(cohort: Folder) -> dict[str, Any]:
    """Return the variables of exclusions.html and uneven_exclusions.html."""
    if not cohort.has("exclusions_by_class.tsv"):
        return {"class_counts": [], "uneven_exclusions": []}
    counts = cohort.table("exclusions_by_class")
    n_with_file = counts["n_kept"] + counts["n_excluded"]
    shown = counts.assign(share=counts["n_excluded"] / n_with_file).fillna({"level": "n/a"})
    return {
        "class_counts": list(shown.itertuples()),
        "uneven_exclusions": [_in_words(uneven) for uneven in uneven_classes(counts)],
    }


def _in_words(uneven: Uneven) -> str:
    return (
        f"Exclusions are uneven by {uneven.column}: {uneven.n_excluded:,} of the "
        f"{counted(uneven.n_people, 'person')} with {uneven.column} = {uneven.level} were excluded "
        f"({uneven.share:.0%}), against {uneven.n_others_excluded:,} of the other "
        f"{uneven.n_others:,} ({uneven.share_of_others:.0%})."
    )


def losses_and_flags(cohort: Folder, flags: pd.Series, noun: str) -> str:
    """Say how much was left out, and how many of the `noun`s that stay have which `flags`."""
    n_excluded = cohort.summary["n_excluded"]
    if n_excluded == 0:
        losses = "Nobody was left out."
    elif n_excluded == 1:
        losses = "One person or file was left out."
    else:
        losses = f"{n_excluded:,} people or files were left out."

    flags = flags.dropna()
    if flags.empty:
        return f"{losses} No {noun} was flagged for review."
    kinds: Counter[str] = Counter()
    for cell in flags:
        # A flag may name an electrode in brackets, and then occur twice in one recording.
        kinds.update(sorted({flag.partition(" (")[0] for flag in cell.split(", ")}))
    reasons = ", ".join(f"{kind}: {count:,}" for kind, count in kinds.most_common())
    verb = "was" if len(flags) == 1 else "were"
    return f"{losses} {counted(len(flags), noun)} {verb} kept but flagged for review ({reasons})."
