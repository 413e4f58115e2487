"""Phrases that every report shares."""

from typing import Any

from neurotrait.core.participants import SEX_COLUMNS


def trait(summary: dict[str, Any]) -> str:
    """Name the target to open a sentence."""
    name = summary["target"]
    name = f"{name} as recorded" if name.casefold() in SEX_COLUMNS else name
    return f"{name[0].upper()}{name[1:]} ({summary['positive']} or {summary['negative']})"
