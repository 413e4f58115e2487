"""Marking people who lie far from the rest."""

import pandas as pd

FAR = 3.5


def robust_z(values: pd.Series) -> pd.Series:
    deviation = values - values.median()
    return deviation / (1.4826 * deviation.abs().median())


def flags(marks: dict[str, pd.Series]) -> pd.Series:
    """Join the names of the marks that each row has."""
    table = pd.DataFrame(marks)
    names = table.columns.to_numpy()
    return pd.Series(
        [", ".join(names[row]) or None for row in table.to_numpy()], table.index, "str"
    )
