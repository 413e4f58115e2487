"""What the tests of `fmri.prepare` share: plain oracles, and a short way to run the command."""

import numpy as np
import pandas as pd

from neurotrait import fmri


def fisher_z(series):
    """Return the connectome of (volumes, parcels), with NaN on its diagonal."""
    r = np.corrcoef(series.T)
    np.fill_diagonal(r, np.nan)
    return np.arctanh(r)


def residuals(values, regressors):
    """Remove an intercept and the regressors by least squares."""
    design = np.column_stack([np.ones(len(values)), regressors])
    return values - design @ np.linalg.lstsq(design, values)[0]


def prepare(folder, ids, overwrite=True, **options):
    """Prepare `folder/raw` into `folder/out`, with a table that lists only the ids."""
    table = folder / "people.tsv"
    pd.DataFrame({"participant_id": ids}).to_csv(table, sep="\t", index=False)
    return fmri.prepare(
        folder / "raw", participants=table, out=folder / "out", overwrite=overwrite, **options
    )


def connectomes_of(cohort):
    """Return (people, parcels, parcels), as a copy that outlasts the cohort's files."""
    return np.array(cohort.array("connectomes")).swapaxes(0, 1)


def report_of(result):
    return result.report.read_text("utf-8")
