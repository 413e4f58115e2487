"""Types of options that the Python API and the command line share."""

import os
from collections.abc import Iterable
from typing import Any

PathLike = str | os.PathLike


def several(value: Any) -> list[Any]:
    """Accept one value where an option takes several."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
