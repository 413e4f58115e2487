"""From the options of `eeg prepare`, or from an existing folder, to a recipe."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from neurotrait.eeg.preparing.options import (
    EegPrepareOptions,
    check_asr_cutoff,
    check_band,
    check_crop,
    check_window,
)
from neurotrait.eeg.preparing.recipe import Recipe
from neurotrait.eeg.reading.channels import EARS, SCALP
from neurotrait.errors import InputError
from neurotrait.storage.folders import Cohort, Study
from neurotrait.storage.kinds import Kind
from neurotrait.storage.manifest import MANIFEST, read_manifest

_CHANNELS_BY_COUNT = {19: SCALP, 21: SCALP + EARS}


def choose_recipe(options: EegPrepareOptions) -> Recipe:
    """Complete what the user gave, from the folder `like` or else from the defaults."""
    if options.like is None:
        return _with_options(Recipe(), options)

    stored, crops = _stored_recipe(options.like)
    if len(crops) > 1 and options.crop is None:
        raise InputError(
            f"--like {options.like}: its cohorts were cropped differently. Add --crop."
        )
    recipe = _with_options(stored, options)
    if clash := stored.clash_with(recipe):
        stored_in_words, asked_in_words = clash
        raise InputError(
            f"--like {options.like} was prepared with {stored_in_words}, but the other options "
            f"ask for {asked_in_words}. Beside --like, give only --crop or --channels."
        )
    _check_ranges(recipe)
    return recipe


def _with_options(recipe: Recipe, options: EegPrepareOptions) -> Recipe:
    """Return `recipe` with each field that the user gave replaced."""
    if options.channels is not None:
        recipe = replace(recipe, channels=_CHANNELS_BY_COUNT[options.channels])
    if options.crop is not None:
        recipe = replace(recipe, crop=options.crop)
    if options.window is not None:
        recipe = replace(recipe, window=options.window)
    if options.band is not None:
        recipe = replace(recipe, band=options.band)
    if options.no_asr:
        recipe = replace(recipe, asr_cutoff=None)
    elif options.asr_cutoff is not None:
        recipe = replace(recipe, asr_cutoff=options.asr_cutoff)
    return recipe


def _stored_recipe(folder: Path) -> tuple[Recipe, set[tuple[float, float]]]:
    """Return a folder's recipe, and every crop in it: a pool's members may differ in that."""
    summary = _summary_of(folder)
    no_recipe = f"--like {folder}: its summary.json holds no recipe. Restore that file."
    try:
        cohort_summary = summary.get("cohort_summary", summary)
        if "members" in cohort_summary:
            crops = {Recipe.of(member).crop for member in cohort_summary["members"].values()}
        else:
            crops = {Recipe.of(cohort_summary).crop}
        # A study uses fewer channels than its cohort has, if a test cohort lacked the ears.
        channels = summary.get("channels", cohort_summary["channels"])
        recipe = replace(Recipe.of(cohort_summary), channels=tuple(channels))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(no_recipe) from None
    if recipe.channels not in _CHANNELS_BY_COUNT.values():
        raise InputError(no_recipe)
    return recipe, crops


def _summary_of(folder: Path) -> dict[str, Any]:
    """Return the summary of an EEG study or cohort, and refuse any other folder."""
    kind = read_manifest(folder)["kind"] if (folder / MANIFEST).is_file() else None
    if kind == Kind.EEG_COHORT:
        return Cohort.open(folder).summary
    if kind in (Kind.EEG_STUDY, Kind.EEG_SEARCH):
        return Study.open(folder).summary
    raise InputError(f"--like {folder} is not an EEG study or cohort. Name the folder of one.")


def _check_ranges(recipe: Recipe) -> None:
    """Hold a recipe that came partly from a folder to the same limits as the options."""
    if recipe.asr_cutoff is not None:
        check_asr_cutoff(recipe.asr_cutoff)
    check_window(recipe.window)
    check_crop(recipe.crop, recipe.window)
    if recipe.band is not None:
        check_band(recipe.band)
