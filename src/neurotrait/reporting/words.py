"""Names and phrases that the pages share."""

from typing import Any, NamedTuple

from neurotrait.errors import listing
from neurotrait.stats.confounding import SIGNIFICANT
from neurotrait.tables.codes import SEX_COLUMNS

CHANCE = 0.5
"""The balanced accuracy of guessing."""
NOTICEABLE = 0.02
"""Two balanced accuracies that differ by this much are worth stating separately."""

MODEL_TITLES = {
    "parcel_mean": "Parcels, on average",
    SIGNIFICANT: "Significant parcels",
    "whole_brain": "Whole brain",
    "tangent": "Whole brain, tangent space",
    "stack": "Stack of the parcels",
    "network": "Network",
    "ensemble": "Ensemble of the seeds",
    "band_power": "Band power",
    "covariance": "Covariance, tangent space",
    "shuffled_time": "Network, time shuffled",
    "confounds_only": "Confounds alone",
    "audited": "These predictions",
}


class Answer(NamedTuple):
    """What a page says first."""

    verdict: str
    """One sentence, which is the page's heading."""
    evidence: str
    """The numbers behind it."""


def model_title(model: str) -> str:
    """Name a model for readers. One without a title is an EEG control, such as `no_alpha`."""
    if model in MODEL_TITLES:
        return MODEL_TITLES[model]
    return f"Network, {model.replace('_', ' ')} band"


def capitalised(text: str) -> str:
    """Make the first letter a capital. Unlike `str.capitalize`, leave the others as they are."""
    return text[0].upper() + text[1:]


def trait_phrase(summary: dict[str, Any]) -> str:
    """Name the target and its classes, to open a sentence."""
    name = summary["target"]
    if name.casefold() in SEX_COLUMNS:
        name += " as recorded"
    return f"{capitalised(name)} ({summary['positive']} or {summary['negative']})"


def target_phrase(summary: dict[str, Any]) -> str:
    """Name the target within a sentence. An audited table may call it only `truth`."""
    if summary["target"].casefold() == "truth":
        return "the true class"
    return summary["target"]


def score_phrase(result: dict[str, Any]) -> str:
    """State a balanced accuracy with its interval, and its p if it has one."""
    details = f"95% interval over people {result['ci_low']:.1%} to {result['ci_high']:.1%}"
    if "p" in result:
        details += f"; p = {result['p']:.3f}"
    return f"{result['balanced_accuracy']:.1%} ({details})"


def chance_phrase(summary: dict[str, Any]) -> str:
    """State the level of chance.

    Permuted labels that keep their link to a site or a confound need not score 50%.
    """
    level = summary.get("permuted_mean")
    controlled = summary.get("checks", {}).get("controlled")
    if controlled and level is not None and abs(level - CHANCE) >= NOTICEABLE:
        return f"where chance, given {listing(controlled)}, is {level:.1%}"
    return "where chance is 50%"
