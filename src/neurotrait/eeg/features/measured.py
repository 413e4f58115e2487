"""What `prepare` measured in each recording, as nuisance variables for a study."""

import pandas as pd

from neurotrait.eeg.preparing.mains import mains_power_in_spectra
from neurotrait.storage.folders import Cohort

_AMOUNTS = ["source_rate", "mains_power", "amplitude", "seconds", "repaired"]
_NO_CHANNEL = "none"


def measured(cohort: Cohort) -> pd.DataFrame:
    """Return the measures for the rows of `cohort.people`, each of which is a recording.

    The floats are `source_rate`, `mains_power`, `amplitude`, `seconds`, `repaired` and
    `n_bad_channels`. `flat_channels` and `bad_channels` are categories: the electrodes' names, or
    `none`. NaN is unknown, and a measure that the cohort never recorded is left out.
    """
    recordings = cohort.table("recordings")
    table = recordings.reindex(columns=_AMOUNTS).astype(float)
    # Without a band, 50 Hz reaches the stored spectra. One measure must serve every recording.
    if cohort.summary["band"] is None and table["mains_power"].isna().any():
        table["mains_power"] = mains_power_in_spectra(cohort.array("log_spectra"))
    table["flat_channels"] = _electrodes(recordings[["flat_channels", "stored_reference"]])
    if cohort.summary["interpolate"]:
        interpolated = recordings[["marked_channels", "flat_channels", "noisy_channels"]]
        table["bad_channels"] = _electrodes(interpolated)
        table["n_bad_channels"] = recordings["n_interpolated"].astype(float)
    return table.dropna(axis=1, how="all").loc[cohort.people.index]


def _electrodes(columns: pd.DataFrame) -> pd.Series:
    """Join each row's lists of electrodes, in an order that makes equal sets equal texts."""
    names = []
    for cells in columns.fillna("").to_numpy():
        electrodes = sorted(" ".join(cells).split())
        names.append(" ".join(electrodes) or _NO_CHANNEL)
    return pd.Series(names, columns.index, dtype="str")
