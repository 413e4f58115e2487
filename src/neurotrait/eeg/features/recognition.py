"""What EEG cohorts have in common: their recipe, their channels, and perhaps some people."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from neurotrait.cohorts.identity import same_person
from neurotrait.cohorts.likeness import Fingerprints, alike_people, people_in_both
from neurotrait.cohorts.origins import sources_of
from neurotrait.cohorts.overlap import SamePerson, Subset, member_codes, original_ids
from neurotrait.eeg.features.windows import batches, stored_signals
from neurotrait.eeg.preparing.recipe import Recipe
from neurotrait.errors import InputError, listing
from neurotrait.notes import Notes
from neurotrait.storage.folders import Folder, Study
from neurotrait.tables.ids import ID, bare_id

_BINS_IN_SIGNATURE = slice(2, 90)
# As shares of the channels' mean variance: what is added to each direction before the logarithm,
# and below what a direction is empty.
_ADDED_VARIANCE = 0.01
_NO_VARIANCE = 1e-6
_RECORDINGS_AT_ONCE = 500
_UNMEASURED_CHANNELS = ["marked_channels", "flat_channels", "noisy_channels"]
_TEMPLE_GENERATIONS = {"Temple, numbered", "Temple, lettered"}


def common_channels(first: Folder, others: Sequence[Folder], notes: Notes) -> list[str]:
    """Return the first cohort's channels that all the others have too."""
    channels = first.summary["channels"]
    lacking = {
        name for other in others for name in channels if name not in other.summary["channels"]
    }
    common = [name for name in channels if name not in lacking]
    if lacking:
        notes.add(
            f"At least one cohort lacks the channels {listing(sorted(lacking))}. All cohorts "
            f"therefore use their {len(common)} common channels, re-referenced to the average of "
            "those."
        )
    return common


def check_same_recipe(first: Folder, other: Folder, notes: Notes) -> None:
    """Refuse a cohort whose signals were treated otherwise than a cohort's or a study's."""
    recipe, other_recipe = Recipe.of(_preparation(first)), Recipe.of(other.summary)
    clash = other_recipe.clash_with(recipe)
    if clash:
        raise InputError(
            f"{other.name} was prepared with {clash[0]}, but the first cohort with {clash[1]}. "
            "Prepare both alike: `eeg prepare --like FOLDER` follows a study's or cohort's recipe."
        )
    # The crop chooses which seconds are scored, and treats none of them differently.
    if recipe.crop != other_recipe.crop:
        notes.add(
            f"The cohorts were cropped differently. The cohort {other.name} holds seconds "
            f"{other_recipe.crop[0]:g} to {other_recipe.crop[1]:g} of its recordings, and the "
            f"first cohort holds seconds {recipe.crop[0]:g} to {recipe.crop[1]:g}."
        )


def signatures(people: Subset) -> pd.DataFrame:
    """Return each recording's id, fingerprint and log spectrum, by which a person can be known."""
    folder, rows = people.folder, people.table.index
    if isinstance(folder, Study):
        return folder.table("models/recordings").loc[rows]
    spectra = pd.DataFrame(folder.array("log_spectra")[rows, _BINS_IN_SIGNATURE], rows)
    recordings = folder.table("recordings").loc[rows, [ID, "origin"]]
    return recordings.join(spectra.add_prefix("bin_").round(3))


def near_copies(people: Subset, sites: np.ndarray) -> list[tuple[str, str]]:
    """Pair the ids whose recordings are so alike that they are probably one person, or twins."""
    ids = people.table[ID]
    values = _fingerprints(people, people.folder.summary["channels"])
    pairs = set(alike_people(Fingerprints(values, ids.tolist(), sites)))
    origins = people.folder.table("recordings")["origin"].loc[ids.index]
    first_ids = ids.groupby(origins).transform("first")
    pairs |= {(first, id_) for first, id_ in zip(first_ids, ids, strict=True) if first != id_}
    return sorted({(min(pair), max(pair)) for pair in pairs})


def same_data(training: Subset, test: Subset, notes: Notes) -> list[SamePerson]:
    """Pair the ids whose recordings show them to be one person. Refuse unlike recipes."""
    check_same_recipe(training.folder, test.folder, notes)
    sources = {*sources_of(training.folder).values(), *sources_of(test.folder).values()}
    if sources >= _TEMPLE_GENERATIONS:
        raise InputError(
            f"{test.name} and the training cohort are Temple releases that share patients under "
            "different ids, so they cannot be kept apart. Use releases of the same generation."
        )
    trained, tested = signatures(training), signatures(test)
    copies = trained.merge(tested, on="origin", suffixes=("_trained", "_tested"))
    pairs = list(map(SamePerson, copies[f"{ID}_trained"], copies[f"{ID}_tested"]))
    pairs += _second_recordings(training, test)
    if len(sources) == 1:  # then equal ids are one person anyway
        return pairs

    # A spectrum cannot pick a person out of a crowd, but it can bear out equal ids.
    trained_people, tested_people = _namesakes(training, test), _namesakes(test, training)
    confirmed = same_person(
        _first_spectra(trained, trained_people),
        list(map(bare_id, original_ids(trained_people))),
        _first_spectra(tested, tested_people),
        list(map(bare_id, original_ids(tested_people))),
        rich=False,
        members=(member_codes(trained_people), member_codes(tested_people)),
    )
    for row, test_row in confirmed:
        pairs.append(SamePerson(trained_people[ID].iloc[row], tested_people[ID].iloc[test_row]))
    return pairs


def _second_recordings(training: Subset, test: Subset) -> list[SamePerson]:
    """Pair the ids whose different recordings are of one person."""
    if isinstance(training.folder, Study):  # which keeps no covariances
        return []
    channels = common_channels(training.folder, [test.folder], Notes())
    return people_in_both(
        Fingerprints.of(training, _fingerprints(training, channels)),
        Fingerprints.of(test, _fingerprints(test, channels)),
    )


def _fingerprints(people: Subset, channels: Sequence[str]) -> np.ndarray:
    """Return each recording's log covariance among `channels`, and its log spectrum."""
    folder, rows = people.folder, people.table.index
    parts, keys = stored_signals(people)
    places = [folder.summary["channels"].index(name) for name in channels]
    firsts, seconds = np.triu_indices(len(channels))
    logarithms = np.empty((len(rows), len(firsts)), np.float32)
    for batch in batches(np.arange(len(rows)), _RECORDINGS_AT_ONCE):
        stored = np.array(
            [parts.array(key, "covariance")[places][:, places] for key in keys[batch]]
        )
        logarithms[batch] = _log_covariances(stored)[:, firsts, seconds]

    is_unmeasured = _unmeasured(folder.table("recordings").loc[rows], channels)
    logarithms[is_unmeasured[:, firsts] | is_unmeasured[:, seconds]] = np.nan
    return np.hstack([logarithms, folder.array("log_spectra")[rows, _BINS_IN_SIGNATURE]])


def _log_covariances(covariances: np.ndarray) -> np.ndarray:
    """Return the logarithms of (recordings, channels, channels), whatever the unit or reference."""
    centring = np.eye(covariances.shape[1]) - 1 / covariances.shape[1]
    variances, directions = np.linalg.eigh(centring @ covariances @ centring)
    variances /= variances.mean(axis=1, keepdims=True)
    # Interpolating a channel empties a direction, which would make all who lack it alike.
    least = variances.min(axis=1, keepdims=True, where=variances > _NO_VARIANCE, initial=np.inf)
    logs = np.log(np.maximum(variances, least) + _ADDED_VARIANCE)
    return (directions * logs[:, None]) @ directions.mT


def _unmeasured(recordings: pd.DataFrame, channels: Sequence[str]) -> np.ndarray:
    """Mark the flat and the interpolated channels: (recordings, channels)."""
    is_unmeasured = np.zeros((len(recordings), len(channels)), bool)
    for _, cells in recordings.reset_index().filter(_UNMEASURED_CHANNELS).items():
        for row, names in cells.dropna().items():
            is_unmeasured[row] |= np.isin(channels, names.split())
    return is_unmeasured


def _preparation(folder: Folder) -> dict[str, Any]:
    return folder.summary["cohort_summary"] if isinstance(folder, Study) else folder.summary


def _namesakes(people: Subset, others: Subset) -> pd.DataFrame:
    """Return a row for each person whose id the `others` use too."""
    table = people.table.drop_duplicates(ID)
    return table[original_ids(table).map(bare_id).isin(original_ids(others.table).map(bare_id))]


def _first_spectra(recordings: pd.DataFrame, people: pd.DataFrame) -> np.ndarray:
    """Return the spectrum of each person's first recording: (people, frequencies)."""
    return recordings.groupby(ID).first().filter(like="bin_").loc[people[ID]].to_numpy(float)
