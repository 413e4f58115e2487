"""Phrases that every report shares."""

from typing import Any

from neurotrait.errors import listing
from neurotrait.tables.codes import SEX_COLUMNS


def trait(summary: dict[str, Any]) -> str:
    """Name the target to open a sentence."""
    name = summary["target"]
    name = f"{name} as recorded" if name.casefold() in SEX_COLUMNS else name
    return f"{name[0].upper()}{name[1:]} ({summary['positive']} or {summary['negative']})"


def scored(facts: dict[str, Any]) -> str:
    """State a balanced accuracy with its interval, and its p if it has one."""
    p = f"; p = {facts['p']:.3f}" if "p" in facts else ""
    ends = f"{facts['ci_low']:.1%} to {facts['ci_high']:.1%}"
    return f"{facts['balanced_accuracy']:.1%} (95% interval over people {ends}{p})"


def chance(summary: dict[str, Any]) -> str:
    """Labels that keep their link to a site or a confound need not score 50%."""
    level, controlled = summary.get("permuted_mean"), summary.get("checks", {}).get("controlled")
    if controlled and level is not None and abs(level - 0.5) >= 0.02:
        return f"where chance, given {listing(controlled)}, is {level:.1%}"
    return "where chance is 50%"
