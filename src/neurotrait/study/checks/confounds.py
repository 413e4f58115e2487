"""Which columns are associated with the target, and how well they predict it by themselves."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from neurotrait.stats.confounding import GOES_WITH, UNEVEN, UNEVEN_R, Variable, association
from neurotrait.stats.permutations import ALPHA, corrected_p
from neurotrait.study.targets import Target

FEWEST_PEOPLE = 10
_ASSOCIATION_COLUMNS = ["column", "n", "r", "p_fwe", "verdict"]


def can_be_tested(variable: Variable) -> bool:
    """Rule out constants, nearly empty columns, and names, which differ for every person."""
    n_people = variable.known.sum()
    n_values = len(np.unique(variable.values[variable.known]))
    is_like_names = not variable.is_number and n_values > n_people / 2
    return bool(n_people >= FEWEST_PEOPLE and n_values > 1 and not is_like_names)


def screen(
    variables: Mapping[str, Variable], usual: Sequence[str], labellings: np.ndarray
) -> pd.DataFrame:
    """Test every column against the target, in permutations that keep what the study controls.

    A confound can be used whether or not chance put it there, so the `usual` ones are also
    marked by the size of their imbalance alone.
    """
    rows = []
    if variables:
        strengths = np.array([association(variable, labellings) for variable in variables.values()])
        for name, r, p in zip(variables, strengths, corrected_p(strengths), strict=True):
            n_people = variables[name].known.sum()
            verdict = None
            if p <= ALPHA:
                verdict = GOES_WITH
            elif name in usual and _is_uneven(r, n_people):
                verdict = UNEVEN
            rows.append((name, n_people, r[0], p, verdict))
    table = pd.DataFrame(rows, columns=_ASSOCIATION_COLUMNS)
    # Clinical scales can fill a table, and must not push motion or site out of sight.
    is_marked = table["verdict"].notna()
    is_marked_and_usual = is_marked & table["column"].isin(usual)
    return table.iloc[np.lexsort((-table["r"], table["p_fwe"], ~is_marked_and_usual, ~is_marked))]


def _is_uneven(r: np.ndarray, n_people: int) -> bool:
    """Whether the observed association, `r[0]`, is large, also beyond what the controls explain."""
    observed, permuted = r[0], r[1:]
    excess = observed**2 - np.mean(permuted**2)
    return bool(observed >= UNEVEN_R and excess >= UNEVEN_R**2 - 1 / n_people)


def scores_from_confounds(
    confounds: Sequence[Variable], target: Target, labels: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Score each fold with a linear model of the other rows. Rows of fold -1 only train."""
    scores = np.empty(len(labels))
    for fold in np.unique(folds[folds >= 0]):
        test = folds == fold
        features = np.hstack([confound.features(~test) for confound in confounds])
        scores[test] = target.linear_scores(features[~test], labels[~test], features[test])
    return scores[folds >= 0]
