"""Parcels grouped into the brain's networks, and each network's score."""

import re

import numpy as np
import pandas as pd

from neurotrait.errors import InputError, listing
from neurotrait.options import Table
from neurotrait.stats.permutations import ALPHA, corrected_p
from neurotrait.study.held_out import HeldOut, described
from neurotrait.tables.ids import ID
from neurotrait.tables.participants import find_column, origin_of, read_participants

# Schaefer's names, such as 7Networks_LH_Vis_1 or, in XCP-D's atlases, LH_Vis_1.
_SCHAEFER = re.compile(
    r"(?:\d+Networks_)?[LR]H_(Vis|SomMot|DorsAttn|SalVentAttn|Limbic|Cont|Default|TempPar)([A-C]|Cent|Peri)?_.+"
)
_OTHER = "other"


def networks_of(parcels: pd.DataFrame, source: Table | None) -> list[str] | None:
    """Name each parcel's network, from the user's table or else from the parcels' names."""
    if source is None:
        found = [_SCHAEFER.fullmatch(name) for name in parcels["name"]]
        return [own[1] + (own[2] or "") if own else _OTHER for own in found] if any(found) else None
    try:
        table = read_participants(source, "parcel").set_index(ID)
        column = table[find_column(table, "network", "")]
    except InputError:
        raise InputError(
            f"--networks {origin_of(source)} must be a table with the columns parcel and network, "
            "and one row for a parcel."
        ) from None
    for keys in (parcels["name"], parcels["parcel"].astype(str)):
        if column.index.isin(keys).all():
            return list(keys.map(column).fillna(_OTHER))
    raise InputError(
        f"--networks {origin_of(source)}: the cohort has no parcel "
        f"{listing(column.index.difference(keys))}. Use the labels or the names in parcels.tsv."
    )


def summarise(
    networks: np.ndarray, held: HeldOut, scores: np.ndarray, p_fwe: np.ndarray
) -> pd.DataFrame:
    """`scores` is parcels by labellings. The p of a network's mean is corrected over networks."""
    members = {name: networks == name for name in dict.fromkeys(networks)}
    table = pd.DataFrame(
        {"network": name, "n_parcels": own.sum()}
        | described(held.people.balanced_accuracy(held.correct[own].mean(0)), "balanced_accuracy")
        for name, own in members.items()
    )
    if scores.shape[1] == 1:
        return table.assign(n_significant=np.nan, p_fwe=np.nan)
    return table.assign(
        n_significant=[(p_fwe[own] <= ALPHA).sum() for own in members.values()],
        p_fwe=corrected_p(np.array([scores[own].mean(0) for own in members.values()])),
    )
