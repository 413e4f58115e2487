"""What another tool's score stands for: one class, the other, or whichever was predicted."""

from pathlib import Path

import pandas as pd

from neurotrait.errors import InputError
from neurotrait.study.sample import Sample

CONFIDENCE = "predicted"
"""What a score is for, if it is the confidence in each row's predicted class."""
_ROUNDING = 1e-6


def auc(scores: pd.Series, called: pd.Series) -> float:
    ranks = scores.rank()
    return 0.5 + (ranks[called].mean() - ranks[~called].mean()) / len(ranks)


def read_meaning(scores: pd.Series, called: pd.Series | None, sample: Sample, origin: Path) -> str:
    """Return the class that high scores stand for, or `CONFIDENCE`, as the predictions show it."""
    subject, certain = f"{origin}: {scores.name}", _certainty(scores)
    if called is None:
        if certain is not None and scores.min() >= certain / 2:
            raise _question(f"{subject} is never below {scores.min():g}", sample)
        return sample.positive
    if called.nunique() == 1:
        # One predicted class shows no direction, so it is never a reason to reverse the scores.
        middle = (certain or 0) / 2
        agrees = scores >= middle if called.iloc[0] else scores <= middle
        if agrees.all():
            return sample.positive
        raise _question(f"{subject} comes with the same prediction for everyone", sample)

    if auc(scores, called) > 0.5:
        meaning, rising = sample.positive, scores
    else:
        meaning, rising = sample.negative, -scores
    follows = _follows(rising, called)
    if not _fits_confidence(scores, called):
        if follows:
            return meaning
        raise _question(f"{subject} does not follow predicted", sample)
    if not follows:
        return CONFIDENCE
    # Scores of just 0 and 1 fit a confidence too, but no tool predicts a class that has no chance.
    if scores.min() == 0:
        return meaning
    raise _question(f"{subject} can be read in two ways", sample)


def from_confidence(scores: pd.Series, called: pd.Series) -> pd.Series:
    """Turn the confidence in each predicted class into a score for the positive class."""
    certain = _certainty(scores)
    if certain is not None and _fits_confidence(scores, called):
        return scores.where(called, certain - scores)
    # Any other confidence, such as the distance from a boundary, gives only an order.
    margins = scores - min(scores.min(), 0)
    return margins.where(called, -margins)


def _certainty(scores: pd.Series) -> float | None:
    """Return 1 if the scores could be probabilities, or 100 if they could be percentages."""
    if scores.min() < 0 or scores.max() > 100:
        return None
    return 1 if scores.max() <= 1 else 100


def _fits_confidence(scores: pd.Series, called: pd.Series) -> bool:
    """Whether one threshold gives every prediction, if scores are the predicted class's chance.

    That threshold need not be a half, so such scores can lie below a half.
    """
    certain = _certainty(scores)
    if certain is None:
        return False
    lowest = scores.groupby(called).min()
    return 2 * lowest.mean() >= certain * (1 - _ROUNDING)


def _follows(rising: pd.Series, called: pd.Series) -> bool:
    """Whether the predictions come from this score, give or take a threshold for each fold.

    A rare class is predicted with less confidence, so a confidence also goes with the predictions.
    But at its low end they are mixed, and at either end of a class's score they are not.
    """
    top = rising >= rising.nlargest(max(called.sum() // 2, 1)).min()
    bottom = rising <= rising.nsmallest(max((~called).sum() // 2, 1)).max()
    purity = min(called[top].mean(), (~called)[bottom].mean())
    return auc(rising, called) >= 0.8 and purity >= 0.75


def _question(finding: str, sample: Sample) -> InputError:
    return InputError(
        f"{finding}, so it may be the score for one class or the confidence in the predicted "
        f"class. Say which with --score-for {sample.positive}, --score-for {sample.negative} or "
        f"--score-for {CONFIDENCE}, or remove the column."
    )
