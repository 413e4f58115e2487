"""Lists of labels as users type them: `1-20,35`."""

import re

import numpy as np

RANGES = r"\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*"


def within(labels: np.ndarray, ranges: str) -> np.ndarray | None:
    """Mark the labels in `ranges`; None if a range is malformed, empty or runs past the labels."""
    ranges = ranges.replace(" ", "")
    if not re.fullmatch(RANGES, ranges):
        return None
    chosen = np.zeros(len(labels), bool)
    for part in ranges.split(","):
        ends = [int(end) for end in part.split("-")]
        inside = (labels >= ends[0]) & (labels <= ends[-1])
        if not inside.any() or ends[-1] > labels.max():
            return None
        chosen |= inside
    return chosen
