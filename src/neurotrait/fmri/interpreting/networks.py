"""Parcels grouped into the brain's networks, and each network's score."""

import re

import numpy as np
import pandas as pd

from neurotrait.errors import InputError, listing
from neurotrait.options import Table
from neurotrait.stats.permutations import ALPHA, corrected_p
from neurotrait.study.targets import HeldOut, Target
from neurotrait.tables.ids import ID
from neurotrait.tables.participants import find_column, origin_of, read_participants

# Schaefer's names, such as 7Networks_LH_Vis_1 or, in XCP-D's atlases, LH_Vis_1.
_SCHAEFER = re.compile(
    r"(?:\d+Networks_)?[LR]H_"
    r"(?P<network>(?:Vis|SomMot|DorsAttn|SalVentAttn|Limbic|Cont|Default|TempPar)"
    r"(?:[A-C]|Cent|Peri)?)_.+"
)
_OTHER = "other"


def networks_of(parcels: pd.DataFrame, source: Table | None) -> list[str] | None:
    """Name each parcel's network, from the user's table or else from the parcels' names."""
    if source is None:
        matches = [_SCHAEFER.fullmatch(name) for name in parcels["name"]]
        if not any(matches):
            return None
        return [match["network"] if match else _OTHER for match in matches]
    try:
        table = read_participants(source, "parcel").set_index(ID)
        networks = table[find_column(table, "network", "")]
    except InputError:
        raise InputError(
            f"--networks {origin_of(source)} must be a table with the columns parcel and network, "
            "and one row for a parcel."
        ) from None
    labels = parcels["parcel"].astype(str)
    for keys in (parcels["name"], labels):
        if networks.index.isin(keys).all():
            return list(keys.map(networks).fillna(_OTHER))
    raise InputError(
        f"--networks {origin_of(source)}: the cohort has no parcel "
        f"{listing(networks.index.difference(labels))}. Use the labels or the names in parcels.tsv."
    )


def network_table(
    networks: np.ndarray,
    target: Target,
    held_out: HeldOut,
    accuracies: np.ndarray,
    p_fwe: np.ndarray,
) -> pd.DataFrame:
    """Average the parcels within each network, and test those means, corrected over networks.

    `networks`, `p_fwe` and the runs of `held_out` are by parcel, and `accuracies` is (parcels,
    labellings).
    """
    members = {name: networks == name for name in dict.fromkeys(networks)}
    rows = []
    for name, parcels in members.items():
        estimate = target.estimate(held_out.of_runs(parcels)).as_columns(target.measure)
        rows.append({"network": name, "n_parcels": parcels.sum(), **estimate})
    table = pd.DataFrame(rows)
    if accuracies.shape[1] == 1:  # nothing was permuted
        return table.assign(n_significant=np.nan, p_fwe=np.nan)
    means = np.array([accuracies[parcels].mean(0) for parcels in members.values()])
    n_significant = [(p_fwe[parcels] <= ALPHA).sum() for parcels in members.values()]
    return table.assign(n_significant=n_significant, p_fwe=corrected_p(means))
