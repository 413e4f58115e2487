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
        first, _, last = part.partition("-")
        lowest, highest = int(first), int(last or first)
        inside = (labels >= lowest) & (labels <= highest)
        if not inside.any() or highest > labels.max():
            return None
        chosen |= inside
    return chosen
