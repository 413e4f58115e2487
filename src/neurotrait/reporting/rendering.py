"""Filling in a template, and the filters that templates format numbers with."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from neurotrait.errors import counted
from neurotrait.notes import FEWEST_SHOWN
from neurotrait.reporting.citations import Citations
from neurotrait.reporting.flow import flow_by_cohort
from neurotrait.storage.files import atomic

_MOST_ROWS = 2000
"""A table of people or files is cut short after this many rows."""
_MOST_ROWS_UNFOLDED = 10
"""A longer table starts folded away."""


def render(template: str, path: Path, content: dict[str, Any]) -> None:
    """Fill in a template with the variables in `content`, and write the page to `path`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("neurotrait.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=counted,
        percent=_percent,
        whole_percent="{:.0%}".format,
        number=_number,
        fixed=_fixed,
        p=_p_value,
        p_is=_p_is,
        and_list=_and_list,
        flow_by_cohort=flow_by_cohort,
    )
    environment.tests.update(missing=pd.isna)
    environment.globals.update(
        cite=Citations(),
        fewest_shown=FEWEST_SHOWN,
        most_rows=_MOST_ROWS,
        most_rows_unfolded=_MOST_ROWS_UNFOLDED,
    )
    with atomic(path) as draft:
        draft.write_text(environment.get_template(template).render(content), encoding="utf-8")


def _percent(share: float | None) -> str:
    return "n/a" if pd.isna(share) else f"{share:.1%}"


def _number(value: float | None) -> str:
    """Round to three significant digits."""
    return "n/a" if pd.isna(value) else f"{value:.3g}"


def _fixed(value: float | None, decimals: int) -> str:
    return "n/a" if pd.isna(value) else f"{value:.{decimals}f}"


def _p_value(p: float) -> str:
    """Round to three decimals, or to four if three would show zero."""
    if p < 0.0001:
        return "<0.0001"
    if p < 0.001:
        return _fixed(p, 4)
    return _fixed(p, 3)


def _p_is(p: float) -> str:
    """State a p-value within a sentence, as in 'p = 0.012' or 'p < 0.0001'."""
    return "p < 0.0001" if p < 0.0001 else f"p = {_p_value(p)}"


def _and_list(items: Iterable[object]) -> str:
    """Join items as in 'a, b and c'."""
    names = list(map(str, items))
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"
