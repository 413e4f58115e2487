"""Scores within subgroups, and the gaps between them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from neurotrait.stats.scores import interval, standard_error


def compare_subgroups(
    levels: pd.Series,
    truth: np.ndarray,
    correct: np.ndarray,
    units: np.ndarray,
    *,
    cross_validated: bool,
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """`correct` is seeds by rows. Return tables of levels, of levels by class, and of gaps.

    Each gap is a level minus the last level. A level needs both classes to have a score.
    """
    rows: list[dict[str, Any]] = []
    cells, recalls = [], {}
    for level in sorted(levels.dropna().unique()):
        own = (levels == level).to_numpy()
        sides = [(side, own & (truth == side)) for side in (True, False)]
        by_seed = {side: correct[:, chosen].mean(1) for side, chosen in sides if chosen.any()}
        for side, scores in by_seed.items():
            count = int((own & (truth == side)).sum())
            cells.append((level, side, count, scores.mean(), standard_error(scores)))
        row = {
            "level": level,
            "n": int(own.sum()),
            **dict.fromkeys(["balanced_accuracy", "ci_low", "ci_high"], np.nan),
        }
        if len(by_seed) == 2:
            recalls[level] = np.concatenate(list(by_seed.values()))
            ends = interval(
                truth[own], correct[:, own].mean(0), units[own], cross_validated=cross_validated
            )
            row |= {
                "balanced_accuracy": recalls[level].mean(),
                "ci_low": ends[0],
                "ci_high": ends[1],
            }
        rows.append(row)
    scored = [row for row in rows if row["level"] in recalls]
    gaps = [
        (
            row["level"],
            scored[-1]["level"],
            *_gap(row, scored[-1]),
            *_seed_test(recalls[row["level"]], recalls[scored[-1]["level"]]),
        )
        for row in scored[:-1]
    ]
    return (
        pd.DataFrame(rows),
        pd.DataFrame(cells, columns=["level", "class", "n", "accuracy", "standard_error"]),
        pd.DataFrame(
            gaps,
            columns=["level", "minus", "gap", "ci_low", "ci_high", "seed_t", "seed_df", "seed_p"],
        ),
    )


def _gap(a: dict[str, Any], b: dict[str, Any]) -> tuple[float, float, float]:
    """Combine two intervals into one for their difference, by Newcombe's square-and-add."""
    x, y = a["balanced_accuracy"], b["balanced_accuracy"]
    below, above = (
        np.hypot(x - a["ci_low"], b["ci_high"] - y),
        np.hypot(a["ci_high"] - x, y - b["ci_low"]),
    )
    return x - y, x - y - below, x - y + above


def _seed_test(a: np.ndarray, b: np.ndarray) -> tuple[float, float, float]:
    """Student's t over each seed's accuracy in each class. It says nothing about other people."""
    freedom, error = len(a) + len(b) - 2, np.sqrt((a.var(ddof=1) + b.var(ddof=1)) / len(a))
    if len(a) <= 2 or not error:
        return np.nan, np.nan, np.nan
    t = (a.mean() - b.mean()) / error
    return t, freedom, 2 * special.stdtr(freedom, -abs(t))
