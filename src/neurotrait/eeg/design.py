"""Who trains, who validates and who is tested, and on which channels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurotrait.cohorts.identity import same_person
from neurotrait.cohorts.origins import sources_of
from neurotrait.cohorts.overlap import members_of, own_ids, refuse_shared, shared_people
from neurotrait.eeg.networks.training import Split
from neurotrait.eeg.preparing.recipe import Recipe
from neurotrait.errors import InputError, check_range, counted, listing
from neurotrait.stats.splits import check_folds, draw_folds, hold_out
from neurotrait.study.arms import Part
from neurotrait.study.permutations import leave_out_folds
from neurotrait.study.sample import Sample
from neurotrait.tables.ids import ID, bare_id
from neurotrait.tables.participants import COHORT

VALIDATION_SHARE = 0.15
_TEST_NAMES = ("eval", "test")


class Fit(NamedTuple):
    seed: int
    fold: int
    split: Split

    @property
    def weight_seed(self) -> int:
        return int(np.random.SeedSequence([self.seed, self.fold]).generate_state(1)[0])

    def among(self, cases: np.ndarray) -> "Fit":
        """Train only on the cases that a mask marks."""
        return self._replace(split=self.split._replace(train=self.split.train * cases))


def own_test_set(sample: Sample) -> np.ndarray | None:
    """Mark the rows that a `split` column sets aside, if it has both training and test rows."""
    column = next((name for name in sample.table if name.casefold() == "split"), None)
    if column is None:
        return None
    split = sample.table[column].str.casefold()
    if "pool" in sample.within:  # a member that has no test set of its own is all for training
        split = split.mask(split.isna().groupby(sample.table[COHORT]).transform("all"), "train")
    split = split.replace({"training": "train", "testing": "test", "evaluation": "eval"})
    if split.isin(_TEST_NAMES).all() or not split.isin(_TEST_NAMES).any():
        return None
    if not (split == "train").any():
        raise InputError(f"The column {column} marks a test set, but nobody as train. Mark them.")
    sample.drop(~split.isin(["train", *_TEST_NAMES]), f"{column} is neither train nor eval or test")
    test = split[sample.table.index].isin(_TEST_NAMES).to_numpy()
    both = np.isin(sample.units, np.intersect1d(sample.units[test], sample.units[~test]))
    if both.any():
        raise InputError(
            f"The column {column} puts the same people or groups in both the training and the "
            f"test set: {listing(sample.table[ID][both].unique())}. Put each in one."
        )
    if len(set(sample.labels[test])) < 2:
        raise InputError(f"The test set in the column {column} has one class of {sample.target}.")
    return test


def plan_fits(
    cases: Sample, test: np.ndarray | None, n_folds: int, train_size: int | None, seed: int
) -> list[Fit]:
    """Draw one seed's splits. `cases` has a row for each case."""
    rng, labels, units = np.random.default_rng(seed), cases.labels, cases.units
    check_range("--train-size", 2 if train_size is None else train_size, 2, 10**6)
    if test is not None:
        folds = np.where(test, 0, -1)
    elif "leave_out" in cases.within:
        folds = leave_out_folds(cases)
    else:
        check_folds(cases.names(labels), units, n_folds, grouped=bool(cases.groups), fewest=4)
        folds = draw_folds(labels, units, n_folds, rng)
    tests = [folds == fold for fold in range(folds.max() + 1)]
    people, fits = pd.factorize(cases.table[ID])[0], []
    for fold, held in enumerate(tests):
        validation = np.zeros(len(labels), bool)
        validation[~held] = hold_out(labels[~held], units[~held], VALIDATION_SHARE, rng)
        counts = (~held & ~validation).astype(int)
        if train_size:
            # After the validation people are gone, so that no copy of one can be trained on.
            drawn = np.resize(
                rng.spawn(1)[0].permutation(np.unique(people[counts > 0])), train_size
            )
            counts *= np.bincount(drawn, minlength=people.max() + 1)[people]
            if len(set(labels[counts > 0])) < 2:
                raise InputError(f"--train-size {train_size} leaves one class only. Raise it.")
        fits.append(Fit(seed, fold, Split(counts, validation, held)))
    return fits


def common_channels(training: Part, tests: Sequence[Part]) -> list[str]:
    for test in tests:
        check_alike(training.cohort.summary, test)
    ours = training.cohort.summary["channels"]
    common = [
        name for name in ours if all(name in test.cohort.summary["channels"] for test in tests)
    ]
    if common != ours:
        training.sample.notes.add(
            f"A cohort lacks {listing(sorted(set(ours) - set(common)))}, so all "
            f"use the {len(common)} common channels, referenced to their own average."
        )
    return common


def check_alike(trained_on: dict[str, object], test: Part) -> None:
    """Refuse a cohort whose signals were treated otherwise than those that `trained_on` sums up."""
    ours, theirs = Recipe.of(trained_on), Recipe.of(test.cohort.summary)
    if clash := theirs.clash_with(ours):
        raise InputError(
            f"{test.name} was prepared with {clash[0]}, but the first cohort with {clash[1]}. "
            "Prepare both alike: `eeg prepare --like FOLDER` follows a study's or cohort's recipe."
        )
    # The crop chooses which seconds are scored, and treats none of them differently.
    if ours.crop != theirs.crop:
        test.sample.notes.add(
            f"{test.name} holds seconds {theirs.crop[0]:g} to {theirs.crop[1]:g} of its "
            f"recordings, and the first cohort seconds {ours.crop[0]:g} to {ours.crop[1]:g}."
        )


def signatures(part: Part) -> pd.DataFrame:
    """Return each recording's id, fingerprint and log spectrum, by which a person can be known."""
    rows = part.sample.table.index
    spectra = pd.DataFrame(part.cohort.array("log_spectra")[rows, 2:90], rows).add_prefix("bin_")
    return part.cohort.table("recordings").loc[rows, [ID, "origin"]].join(spectra.round(3))


def overlap_of(
    sample: Sample, sources: dict[str, str], ours: pd.DataFrame, test: Part
) -> list[tuple[str, str]]:
    """Pair the training and test ids that are one person. `ours` holds training signatures."""
    both = {*sources.values(), *sources_of(test.cohort).values()}
    if {"Temple, numbered", "Temple, lettered"} <= both:
        raise InputError(
            f"{test.name} and the training cohort are Temple releases that share patients under "
            "different ids, so they cannot be kept apart. Use releases of the same generation."
        )
    theirs = signatures(test)
    pairs = list(
        ours.merge(theirs, on="origin")[[f"{ID}_x", f"{ID}_y"]].itertuples(index=False, name=None)
    )
    if len(both) > 1:
        a, b = _namesakes(sample, test.sample), _namesakes(test.sample, sample)
        x, y = (
            known.groupby(ID).first().filter(like="bin_").loc[people[ID]].to_numpy(float)
            for known, people in ((ours, a), (theirs, b))
        )
        ids, their_ids = (list(map(bare_id, own_ids(own))) for own in (a, b))
        found = same_person(
            x, ids, y, their_ids, rich=False, members=(members_of(a), members_of(b))
        )
        pairs += [(a[ID].iloc[i], b[ID].iloc[j]) for i, j in found]
    return shared_people(sample, sources, test, pairs)


def _namesakes(sample: Sample, other: Sample) -> pd.DataFrame:
    """Return a row for each person whose id `other` uses too."""
    people = sample.table.drop_duplicates(ID)
    return people[own_ids(people).map(bare_id).isin(own_ids(other.table).map(bare_id))]


def separate(training: Part, test: Part, drop: str | None) -> None:
    """Narrow a test cohort to its own test set, and refuse or remove the people in both."""
    held = own_test_set(test.sample)
    if held is not None:
        test.sample.drop(
            pd.Series(~held, test.sample.table.index), "not in the cohort's own test set"
        )
    pairs = overlap_of(training.sample, sources_of(training.cohort), signatures(training), test)
    if not drop or not pairs:
        refuse_shared(test, pairs, "Remove them with --drop-shared training or --drop-shared test.")
        return
    side = int(drop == "test")
    (losing, other), ids = (training, test)[:: 1 - 2 * side], {pair[side] for pair in pairs}
    losing.sample.drop(losing.sample.table[ID].isin(ids), f"also in {other.name}")
    losing.sample.notes.add(
        f"Removed from {losing.name}, as also in {other.name}: {counted(len(ids), 'person')}."
    )
    if len(set(losing.sample.labels)) < 2:
        raise InputError(f"--drop-shared {drop} leaves fewer than two classes in {losing.name}.")
