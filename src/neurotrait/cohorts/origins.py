"""Where a cohort's ids and codes come from, recorded so that no path reaches a study."""

from collections.abc import Iterable, Sequence
from itertools import combinations, product
from pathlib import Path
from typing import TypedDict

import pandas as pd

from neurotrait.errors import InputError, listing
from neurotrait.storage.files import digest
from neurotrait.storage.folders import Cohort, Study
from neurotrait.tables.codes import column_key
from neurotrait.tables.numbers import whole_numbers

WHOLE_COHORT = ""
"""Stands for a member's name where a cohort is not a pool."""


class Coding(TypedDict):
    """What is known of the codes in one cohort's table."""

    origins: list[str]
    """Digests of its input and its tables. Cohorts that share one use the same codes."""
    stated: list[str]
    """The columns in which the user chose the numbers with `--codes`, as in `1=1` or `1=2`."""


def sources_of(folder: Cohort | Study) -> dict[str, str]:
    """Name where the ids come from: a family of corpora, or else a digest of the input's path.

    The keys are the members of a pool. Any other cohort has one entry, for `WHOLE_COHORT`.
    """
    if isinstance(folder, Study) or folder.is_pool:
        return folder.summary["sources"]
    corpus = folder.summary.get("namespace")  # only some EEG corpora have one
    return {WHOLE_COHORT: corpus or digest(folder.manifest["options"]["input"])}


def codings_of(folder: Cohort | Study) -> dict[str, Coding]:
    """Return what is known of a folder's codes, with the keys of `sources_of`."""
    if isinstance(folder, Study) or folder.is_pool:
        return folder.summary["codings"]
    options = folder.manifest["options"]
    origins = [sources_of(folder)[WHOLE_COHORT]]
    # A data frame is recorded by a name that is no whole path, and that others have too.
    table_files = [path for path in options["participants"] if Path(path).is_absolute()]
    if table_files:
        origins.append(digest(table_files))
    stated = [
        column_key(column)
        for column, meanings in (options["codes"] or {}).items()
        if any(meaning.isdigit() for meaning in meanings.values())
    ]
    return {WHOLE_COHORT: Coding(origins=origins, stated=stated)}


def coding_pairs(first: Cohort | Study, second: Cohort) -> list[tuple[Coding, Coding]]:
    """Pair each cohort behind one folder with each cohort behind another."""
    return list(product(codings_of(first).values(), codings_of(second).values()))


def unexplained(
    cells: pd.Series, pairs: Iterable[tuple[Coding, Coding]], trained_on: pd.Series | None = None
) -> bool:
    """Whether a column holds bare codes, which a pair of cohorts may use in different ways.

    0 and 1 mean no and yes, except in a column of sex, or beside other codes in `trained_on`.
    """
    key = column_key(cells.name)
    codes = set(whole_numbers(cells))
    if codes and trained_on is not None:
        codes.update(whole_numbers(trained_on))
    if not codes or (key != "sex" and codes <= {0, 1}):
        return False
    return any(
        set(first["origins"]).isdisjoint(second["origins"])
        and key not in first["stated"] + second["stated"]
        for first, second in pairs
    )


def refuse_unexplained(
    cells: pd.Series,
    pairs: Iterable[tuple[Coding, Coding]],
    names: Sequence[str],
    trained_on: pd.Series | None = None,
) -> None:
    """Refuse to take one cohort's 1 and 2 for another's. `names` are the cohorts'."""
    if unexplained(cells, pairs, trained_on):
        name = cells.name
        codes = whole_numbers(cells)
        raise InputError(
            f"{name} holds the codes {listing(codes)}, and nothing shows that "
            f"{' and '.join(names)} use them alike. Prepare each with what they stand for, as in "
            f"--codes {name}:{codes[0]}=WORD. If they are alike, --codes {name}:{codes[0]}="
            f"{codes[0]} says so."
        )


def refuse_unexplained_in_pool(cells: pd.Series, members: pd.Series, pool: Cohort) -> None:
    """Apply `refuse_unexplained` to the members of a pool that have codes in a column."""
    coded = [name for name, part in cells.groupby(members) if whole_numbers(part)]
    codings = codings_of(pool)
    pairs = combinations([codings[name] for name in coded if name in codings], 2)
    refuse_unexplained(cells[members.isin(coded)], pairs, coded)
