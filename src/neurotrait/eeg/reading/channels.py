"""Electrode names."""

import re

SCALP = (
    "Fp1", "Fp2",
    "F7", "F3", "Fz", "F4", "F8",
    "T7", "C3", "Cz", "C4", "T8",
    "P7", "P3", "Pz", "P4", "P8",
    "O1", "O2",
)  # fmt: skip
"""The 19 electrodes of the 10-20 system, row by row from the front."""
EARS = ("A1", "A2")

_OLD_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
_ELECTRODES = {name.upper(): name for name in SCALP + EARS} | _OLD_NAMES
# Such as `EEG T3-REF`, `T3-LE` or `T7..`: a name, perhaps with a prefix, a reference and padding.
_LABEL = re.compile(
    r"(?:EEG[ _:-]*)?(?P<name>\w+?)(?: *[-_ ] *(?:REF|LE|AR|AV|AVG|CAR|A1A2|A12))?\.*"
)


def electrode(label: str) -> str | None:
    """Return the recipe's electrode that a channel label names. A bipolar pair names none."""
    match = _LABEL.fullmatch(label.strip().upper())
    return _ELECTRODES.get(match["name"]) if match else None
