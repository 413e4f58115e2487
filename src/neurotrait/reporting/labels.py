"""Labels that fit a figure. Different names always get different labels."""

from collections import Counter
from collections.abc import Collection, Iterable

import pandas as pd

_DOTS = "…"
_FEWEST_TELLING = 3
"""A label should show at least this many characters from where its name departs from another."""


def short_labels(names: Iterable[str], most: int) -> list[str]:
    """Cut names down to `most` characters, keeping the part that tells each from the others."""
    names = list(names)
    distinct = list(dict.fromkeys(names))
    labels = {name: _short_label(name, distinct, most) for name in distinct}
    n_alike = Counter(labels.values())
    for number, name in enumerate(distinct, start=1):
        if n_alike[labels[name]] > 1:  # they differ in more places than a label can show
            suffix = f" [{number}]"
            labels[name] = _cut(labels[name], most - len(suffix)) + suffix
    return [labels[name] for name in names]


def subgroup_labels(subgroups: pd.DataFrame, most: int) -> list[str]:
    """Label each row by its `by` and `level`, in one or two lines of about `most` characters."""
    columns = short_labels(subgroups["by"], most)
    levels = subgroups.groupby("by")["level"].transform(short_labels, most)
    labels = []
    for column, level in zip(columns, levels, strict=True):
        gap = " " if len(column) + len(level) < most else "\n"
        labels.append(f"{column}:{gap}{level}")
    return labels


def _short_label(name: str, names: Collection[str], most: int) -> str:
    if len(name) <= most:
        return name
    n_shared = max((_shared_start(name, other) for other in names if other != name), default=0)
    if n_shared + _FEWEST_TELLING < most:
        return _cut(name, most)
    head = name[: most // 3].rstrip() + _DOTS
    room = most - len(head)
    # The rest must reach past the place where the names part. It starts with a word if it can.
    earliest = min(n_shared + _FEWEST_TELLING + len(_DOTS), len(name)) - room
    earliest = max(earliest, min(len(name) - room, name.rfind(" ", 0, n_shared) + 1))
    space = name.find(" ", earliest - 1, n_shared)
    return head + _cut(name[max(earliest, space + 1) :], room)


def _shared_start(first: str, second: str) -> int:
    """Count the characters that two texts have in common before they first differ."""
    for place, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return place
    return min(len(first), len(second))


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - len(_DOTS)].rstrip() + _DOTS
