"""Which columns go with the target, and whether the predictions lean on them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.stats.confounding import (
    GOES_WITH,
    PERMUTATIONS,
    SIGNIFICANT,
    UNEVEN,
    Variable,
    association,
    full_test,
    partial_test,
)
from neurotrait.stats.permutations import ALPHA, corrected_p
from neurotrait.study.held_out import HeldOut

FEWEST_PEOPLE = 10
# A standardised difference of about 0.3.
_UNEVEN_R = 0.15


def testable(variable: Variable) -> bool:
    """Rule out constants, nearly empty columns, and names, of which each person has their own."""
    count, kinds = variable.known.sum(), len(np.unique(variable.values[variable.known]))
    return bool(count >= FEWEST_PEOPLE and kinds > 1 and (variable.is_number or kinds <= count / 2))


def screen(
    variables: Mapping[str, Variable], usual: list[str], labellings: np.ndarray
) -> pd.DataFrame:
    """Test every column against the target, in permutations that keep what the study controls.

    A confound can be used whether or not chance put it there, so the `usual` ones are also
    marked by the size of their imbalance alone.
    """
    rows = []
    if variables:
        r = np.array([association(own, labellings) for own in variables.values()])
        for (name, own), row, p in zip(variables.items(), r, corrected_p(r), strict=True):
            lopsided = row[0] ** 2 - np.mean(row[1:] ** 2) >= _UNEVEN_R**2 - 1 / own.known.sum()
            uneven = name in usual and lopsided and row[0] >= _UNEVEN_R
            verdict = GOES_WITH if p <= ALPHA else UNEVEN if uneven else None
            rows.append((name, own.known.sum(), row[0], p, verdict))
    table = pd.DataFrame(rows, columns=["column", "n", "r", "p_fwe", "verdict"])
    # Clinical scales can fill a table, and must not push motion or site out of sight.
    marked = table["verdict"].notna()
    return table.iloc[
        np.lexsort((-table["r"], table["p_fwe"], ~(marked & table["column"].isin(usual)), ~marked))
    ]


def confounder_tests(
    confounds: Mapping[str, Variable],
    models: Mapping[str, HeldOut],
    left_out: np.ndarray,
    seed: int,
) -> pd.DataFrame:
    """Return a row for each confound and model. The models scored the same people."""
    people = next(iter(models.values())).people
    scores = np.array([own.score for own in models.values()])
    count = max(PERMUTATIONS, 100 * len(confounds) - 1)  # enough to pass the correction
    rows: list[dict[str, Any]] = []
    for name, confound in confounds.items():
        known, rng = confound.known, np.random.default_rng([seed, 3])
        own = confound.take(known), scores[:, known], people.take(known)
        r2, partial = partial_test(*own, left_out[known], count, rng)
        full = (
            full_test(*own, rng) if len(set(people.truth[known])) == 2 else [np.nan] * len(models)
        )
        rows += [
            {
                "confound": name,
                "p_partial": a,
                "p_full": np.nan if model == SIGNIFICANT else b,
                "r2": size,
                "n": known.sum(),
            }
            | {"model": model, "leans": a * len(confounds) <= ALPHA}
            for model, a, b, size in zip(models, partial, full, r2, strict=True)
        ]
    return pd.DataFrame(
        rows, columns=["confound", "p_partial", "p_full", "r2", "n", "model", "leans"]
    )
