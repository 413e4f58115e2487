"""From the options of `eeg prepare`, or from an existing folder, to a recipe."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from neurotrait.eeg.preparing.recipe import Recipe
from neurotrait.eeg.reading.channels import EARS, SCALP
from neurotrait.errors import InputError, check_range
from neurotrait.storage.folders import MANIFEST, Cohort, Study, read_manifest

# The roll-off then ends at 49 Hz, clear of mains that runs a little slow.
_LOWEST_EDGE, _HIGHEST_EDGE = 0.1, 47
_NARROWEST_BAND = 4


def choose_recipe(given: dict[str, Any], like: Path | None) -> Recipe:
    """Complete the fields that the user gave, from the folder `like` or else from the defaults."""
    if like is None:
        recipe = replace(Recipe(), **given)
    else:
        model, crops = _stored_recipe(like)
        if len(crops) > 1 and "crop" not in given:
            raise InputError(f"--like {like}: its cohorts were cropped differently. Add --crop.")
        recipe = replace(model, **given)
        if clash := model.clash_with(recipe):
            raise InputError(
                f"--like {like} was prepared with {clash[0]}, but the other options ask for "
                f"{clash[1]}. Beside --like, give only --crop or --channels."
            )
    _check(recipe)
    return recipe


def _stored_recipe(path: Path) -> tuple[Recipe, set[tuple[float, float]]]:
    """Return a folder's recipe, and every crop in it: a pool's members may differ in that."""
    kind = read_manifest(path)["kind"] if (path / MANIFEST).is_file() else ""
    if not kind.startswith("EEG"):
        raise InputError(f"--like {path} is not an EEG study or cohort. Name the folder of one.")
    summary = (Cohort.open(path) if kind.endswith("cohort") else Study.open(path)).summary
    try:
        prepared = summary.get("cohort_summary", summary)
        members = prepared.get("members", {"": prepared}).values()
        crops = {Recipe.of(member).crop for member in members}
        # A study uses fewer channels than its cohort has, if a test cohort lacked the ears.
        recipe = Recipe.of(prepared | {"channels": summary.get("channels", prepared["channels"])})
        if recipe.channels not in (SCALP, SCALP + EARS):
            raise ValueError
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(
            f"--like {path}: its summary.json holds no recipe. Restore that file."
        ) from None
    return recipe, crops


def _check(recipe: Recipe) -> None:
    if recipe.asr_cutoff is not None:
        check_range("--asr-cutoff", recipe.asr_cutoff, 1, 1000)
    check_range("--window", recipe.window, 6, 1200)
    first, last = recipe.crop
    if not 0 <= first <= last - recipe.window or last > 10**6:
        raise InputError(
            f"--crop {first:g} {last:g}: give a first and a last second, from 0 to 1,000,000 "
            f"and at least one window ({recipe.window:g} s) apart."
        )
    if recipe.band:
        low, high = recipe.band
        if not (_LOWEST_EDGE <= low <= high - _NARROWEST_BAND and high <= _HIGHEST_EDGE):
            raise InputError(
                f"--band {low:g} {high:g}: give a lower and an upper edge, from {_LOWEST_EDGE} to "
                f"{_HIGHEST_EDGE} Hz and at least {_NARROWEST_BAND} Hz apart."
            )
