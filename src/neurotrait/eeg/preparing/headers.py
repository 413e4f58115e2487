"""Settling what a recipe leaves open, the channels and the band, from the files' headers."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial

from neurotrait.cohorts.in_memory import Source
from neurotrait.cohorts.intake import Intake, Reading
from neurotrait.eeg.preparing.band import highest_edge
from neurotrait.eeg.preparing.clean import check_rate
from neurotrait.eeg.preparing.recipe import Recipe
from neurotrait.eeg.reading import formats
from neurotrait.eeg.reading.channels import EARS, SCALP, electrode
from neurotrait.errors import counted
from neurotrait.execution.workers import Workers
from neurotrait.notes import Notes
from neurotrait.storage.draft import Draft
from neurotrait.storage.parts import Result


@dataclass(frozen=True)
class HeaderFacts:
    """What the header of a recording with all the scalp electrodes says."""

    ears: bool
    """Whether it has both ear electrodes too."""
    rate: float
    """The slowest scalp electrode's sampling rate, in Hz."""


def fit_to_headers(
    recipe: Recipe, intake: Intake, draft: Draft, workers: Workers, *, may_narrow_band: bool
) -> Recipe:
    """Choose the channels if `recipe` has none, and narrow its band if that is allowed and due."""
    if recipe.channels and not may_narrow_band:
        return recipe
    headers = _survey(intake, draft, workers)
    if not recipe.channels:
        recipe = replace(recipe, channels=_common_channels(headers, intake.notes))
    if may_narrow_band:
        recipe = _narrow_band(recipe, headers, intake.notes)
    return recipe


def _survey(intake: Intake, draft: Draft, workers: Workers) -> dict[str, HeaderFacts]:
    """Return the facts of each file that can be opened and has the scalp electrodes.

    The others will fail again when they are read in full, and are then listed with their reason.
    """
    records = intake.survey(partial(_header_reading, intake), draft, workers)
    return {
        name: HeaderFacts(ears=record["ears"], rate=record["rate"])
        for name, record in records.items()
        if record.get("scalp")
    }


def _header_reading(intake: Intake, name: str) -> Reading:
    source = intake.source(name)
    return Reading(partial(_read_header, source), formats.files_of(source))


def _read_header(source: Source) -> Result:
    """Record whether a file has the scalp electrodes and, if so, its `HeaderFacts`."""
    signals = formats.open_recording(source).signals
    rates = {electrode(signal.label): signal.rate for signal in signals}
    if not all(name in rates for name in SCALP):
        return Result({"scalp": False})
    slowest = min(rates[name] for name in SCALP)
    check_rate(slowest)
    facts = HeaderFacts(ears=all(name in rates for name in EARS), rate=slowest)
    return Result({"scalp": True, **asdict(facts)})


def _common_channels(headers: Mapping[str, HeaderFacts], notes: Notes) -> tuple[str, ...]:
    """Return the scalp electrodes, and the ears too if every recording has both."""
    without_ears = [name for name, facts in headers.items() if not facts.ears]
    if headers and not without_ears:
        return SCALP + EARS
    if len(without_ears) < len(headers):
        notes.add(
            f"The ear electrode A1 or A2 is absent from {counted(len(without_ears), 'recording')}, "
            "so the cohort uses only the 19 scalp electrodes. --channels 21 excludes those "
            "recordings instead.",
            about=without_ears,
        )
    return SCALP


def _narrow_band(recipe: Recipe, headers: Mapping[str, HeaderFacts], notes: Notes) -> Recipe:
    """If no recording can fill the band, end it where the slowest recording can."""
    low, high = recipe.passed
    edges = [highest_edge(facts.rate) for facts in headers.values()]
    if not edges or max(edges) >= high:
        return recipe
    notes.add(
        f"No recording is sampled fast enough for a band up to {high:g} Hz, so the whole "
        f"cohort's band ends at {min(edges)} Hz."
    )
    return replace(recipe, band=(low, float(min(edges))))
