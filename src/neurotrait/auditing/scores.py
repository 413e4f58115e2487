"""What another tool's score stands for: one class, the other, or whichever was predicted.

Throughout, `called` marks the rows that the tool predicted to be of the positive class.
"""

from pathlib import Path

import pandas as pd

from neurotrait.errors import InputError
from neurotrait.study.targets import TwoClasses

CONFIDENCE = "predicted"
"""What a score is for, if it is the confidence in each row's predicted class."""

_ROUNDING = 1e-6
# What a score must reach for the predictions to be taken as coming from it.
_LEAST_AUC = 0.8
_LEAST_PURITY = 0.75


def auc(scores: pd.Series, called: pd.Series) -> float:
    """Return the chance that a called row scores higher than a row that is not called."""
    ranks = scores.rank()
    return 0.5 + (ranks[called].mean() - ranks[~called].mean()) / len(ranks)


def read_meaning(
    scores: pd.Series, called: pd.Series | None, classes: TwoClasses, origin: Path
) -> str:
    """Return the class that high scores stand for, or `CONFIDENCE`, as the predictions show it.

    Where they leave a doubt, ask the user.
    """
    positive = classes.positive
    negative = classes.negative

    def question(finding: str) -> InputError:
        return InputError(
            f"{origin}: {scores.name} {finding}, so it may be the score for one class or the "
            f"confidence in the predicted class. Say which with --score-for {positive}, "
            f"--score-for {negative} or --score-for {CONFIDENCE}, or remove the column."
        )

    if called is None:
        certain = _score_of_certainty(scores)
        if certain is not None and scores.min() >= certain / 2:
            raise question(f"is never below {scores.min():g}")
        return positive
    if called.nunique() == 1:
        # One predicted class shows no direction, so it is never a reason to reverse the scores.
        if not _all_on_one_side(scores, above=called.iloc[0]):
            raise question("comes with the same prediction for everyone")
        return positive

    if auc(scores, called) > 0.5:
        high_class = positive
        fits_class = _fits_positive_class(scores, called)
    else:
        high_class = negative
        fits_class = _fits_positive_class(-scores, called)
    fits_confidence = _fits_confidence(scores, called)

    if fits_class and fits_confidence:
        # Scores of just 0 and 1 fit both, but no tool predicts a class that has no chance.
        if scores.min() == 0:
            return high_class
        raise question("can be read in two ways")
    if fits_class:
        return high_class
    if fits_confidence:
        return CONFIDENCE
    raise question("does not agree with the predicted classes")


def from_confidence(scores: pd.Series, called: pd.Series) -> pd.Series:
    """Turn the confidence in each predicted class into a score for the positive class."""
    certain = _score_of_certainty(scores)
    if certain is not None and _fits_confidence(scores, called):
        return scores.where(called, certain - scores)
    # Any other confidence, such as the distance from a boundary, gives only an order.
    margins = scores - min(scores.min(), 0)
    return margins.where(called, -margins)


def _score_of_certainty(scores: pd.Series) -> float | None:
    """Return 1 if the scores could be probabilities, or 100 if they could be percentages."""
    if scores.min() < 0 or scores.max() > 100:
        return None
    return 1 if scores.max() <= 1 else 100


def _all_on_one_side(scores: pd.Series, *, above: bool) -> bool:
    """Whether all scores are above, or all below, the usual threshold: an even chance, or 0."""
    certain = _score_of_certainty(scores)
    threshold = 0 if certain is None else certain / 2
    if above:
        return (scores >= threshold).all()
    return (scores <= threshold).all()


def _fits_confidence(scores: pd.Series, called: pd.Series) -> bool:
    """Whether one threshold gives every prediction, if scores are the predicted class's chance.

    That threshold need not be a half, so such scores can lie below a half.
    """
    certain = _score_of_certainty(scores)
    if certain is None:
        return False
    lowest_by_class = scores.groupby(called).min()
    return 2 * lowest_by_class.mean() >= certain * (1 - _ROUNDING)


def _fits_positive_class(scores: pd.Series, called: pd.Series) -> bool:
    """Whether the high scores are the called ones, give or take a threshold for each fold.

    A rare class is predicted with less confidence, so a confidence also goes with the predictions.
    But at its low end they are mixed, and at either end of a class's score they are not.
    """
    n_top = max(called.sum() // 2, 1)
    n_bottom = max((~called).sum() // 2, 1)
    top = scores >= scores.nlargest(n_top).min()
    bottom = scores <= scores.nsmallest(n_bottom).max()
    purity = min(called[top].mean(), (~called)[bottom].mean())
    return auc(scores, called) >= _LEAST_AUC and purity >= _LEAST_PURITY
