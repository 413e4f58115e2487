"""Marking people who lie far from the rest."""

import pandas as pd

FAR = 3.5
"""The robust z beyond which a value is an outlier."""

_SD_PER_MEDIAN_DEVIATION = 1.4826  # in a normal distribution


def robust_z(values: pd.Series) -> pd.Series:
    """Return z-scores from the median and the median absolute deviation, skipping NaN."""
    deviation = values - values.median()
    return deviation / (_SD_PER_MEDIAN_DEVIATION * deviation.abs().median())


def flags(marks: dict[str, pd.Series]) -> pd.Series:
    """Join the names of the marks that each row has. A row with none is missing."""
    table = pd.DataFrame(marks)
    names = table.columns.to_numpy()
    joined = [", ".join(names[row]) if row.any() else None for row in table.to_numpy()]
    return pd.Series(joined, index=table.index, dtype="str")
