"""The fold planner: from a sample's cases to a design, for both kinds of data."""

from dataclasses import replace

import numpy as np
import pandas as pd

from neurotrait.errors import InputError, counted, listing
from neurotrait.notes import Notes
from neurotrait.stats import streams
from neurotrait.stats.permutations import ALPHA, permute_labels
from neurotrait.stats.splits import InnerSplit, draw_folds, hold_out, inner_splits, smaller_samples
from neurotrait.stats.strata import crossed
from neurotrait.study.design.permutations import check_movable, refined_blocks
from neurotrait.study.design.records import Design, Fit, Scheme, Split
from neurotrait.study.people.sample import Sample
from neurotrait.tables.ids import ID

_MOST_LEFT_OUT = 200
_FEWEST_UNITS = 2
_FEWEST_UNITS_WITH_VALIDATION = 4
# With fewer permutations, many labels stay in place by chance.
_FEWEST_TO_JUDGE_MOVEMENT = 100


def plan_design(
    cases: Sample, scheme: Scheme, notes: Notes, test_set: np.ndarray | None = None
) -> Design:
    """Draw the folds and the permutations. `cases` has a row for each case.

    A mask given as `test_set` takes the place of folds, as a `split` column does.
    """
    given_folds = _given_folds(cases, test_set)
    fits: list[Fit] = []
    labellings = cases.labels[None]
    inner: list[InnerSplit] = []
    if scheme.n_seeds is None:
        rng = streams.FOLDS.generator(scheme.seed)
        folds = _draw_folds(cases, scheme, rng) if given_folds is None else given_folds
        fits = _fits(cases, folds, scheme, scheme.seed, rng)
        if scheme.n_permutations:
            labellings = _refitted_labellings(cases, folds, scheme, rng)
            _note_weak_permutations(labellings, notes)
        if scheme.tuned or scheme.nested:
            inner = _inner_splits(folds, cases.units, scheme.seed)
    else:
        for seed in range(scheme.seed, scheme.seed + scheme.n_seeds):
            rng = streams.FOLDS_AND_VALIDATION.generator(seed)
            folds = _draw_folds(cases, scheme, rng) if given_folds is None else given_folds
            fits += _fits(cases, folds, scheme, seed, rng)
    return Design(
        target=cases.target,
        labellings=labellings,
        units=cases.units,
        blocks=cases.block_codes,
        fits=tuple(fits),
        inner=tuple(inner),
        nested=scheme.nested,
        by_seed=scheme.n_seeds is not None,
    )


def smaller_designs(design: Design) -> list[Design]:
    """Plan a learning curve: score the same people, but train on a half, a quarter, an eighth."""
    strata = design.target.strata(design.labels)
    samples_by_seed = {}
    for seed in design.seeds:
        training_sets = [fit.split.train > 0 for fit in design.fits if fit.seed == seed]
        training_sets += [split.train for split in design.inner]
        rng = streams.LEARNING_CURVE.generator(seed)
        samples_by_seed[seed] = smaller_samples(strata, design.units, training_sets, rng)

    designs = []
    for halving in range(min(map(len, samples_by_seed.values()))):
        fits = []
        for fit in design.fits:
            train = np.where(samples_by_seed[fit.seed][halving], fit.split.train, 0)
            fits.append(fit._replace(split=fit.split._replace(train=train)))
        unpermuted = design.labellings[:1]
        designs.append(replace(design, fits=tuple(fits), labellings=unpermuted, nested=False))
    return designs


def leave_out_folds(sample: Sample, column: str) -> np.ndarray:
    """Make a fold of each value of the `--leave-out` column."""
    folds, units, table = sample.codes(column), sample.stated_units, sample.table
    n_folds = folds.max() + 1
    if not 2 <= n_folds <= _MOST_LEFT_OUT:
        raise InputError(
            f"--leave-out {column} needs 2 to {_MOST_LEFT_OUT} values among those with a "
            f"{sample.target.column}, but has {listing(table[column].unique())}."
        )
    n_folds_of_unit = pd.Series(folds).groupby(units).nunique()
    spanning = table[ID].groupby(units).first()[n_folds_of_unit > 1]
    if len(spanning):
        raise InputError(
            f"--leave-out {column}: {listing(spanning)} or their group appear under several of its "
            "values, and would be in both the training and the test set. Keep each under one value."
        )
    for fold in range(n_folds):
        if not sample.target.varies(sample.labels[folds != fold]):
            raise InputError(
                f"--leave-out {column}: without {table[column][folds == fold].iloc[0]} only one "
                f"class of {sample.target.column} is left to train on."
            )
    return folds


def _given_folds(cases: Sample, test_set: np.ndarray | None) -> np.ndarray | None:
    """Return each case's fold if chance does not decide it. Those who only train have -1."""
    if test_set is not None:
        return np.where(test_set, 0, -1)
    if cases.split:
        _check_side(cases.take(cases.set_aside), "test")
        _check_side(cases.take(~cases.set_aside), "training")
        return np.where(cases.set_aside, 0, -1)
    if cases.leave_out:
        return leave_out_folds(cases, cases.leave_out)
    return None


def _check_side(side: Sample, name: str) -> None:
    """Refuse a side of a `split` column that has too few of a class, as folds would be refused."""
    where = f"The {name} set in the column {side.split}"
    if not side.target.varies(side.labels):
        raise InputError(f"{where} has one class of {side.target.column}.")
    count, class_name = _smallest_class(side)
    if count < _FEWEST_UNITS:
        noun = "group" if side.groups else "person"
        raise InputError(
            f"{where} has {counted(count, noun)} of the class {class_name}. It needs "
            f"{_FEWEST_UNITS} or more."
        )


def _smallest_class(cases: Sample) -> tuple[int, str]:
    """Return the number of units in the class that has the fewest, and its name."""
    units = cases.units
    classes = cases.target.named_strata(cases.labels)
    return min((len(np.unique(units[rows])), name) for name, rows in classes.items())


def _permutes_within_blocks(cases: Sample, scheme: Scheme) -> bool:
    """Whether labels move within blocks of people, rather than within folds.

    Folds stay the same for every refitted permutation. So either they are stratified by the labels
    and labels move within them, or they are drawn blind to the labels, which move within blocks.
    """
    return scheme.n_permutations is not None and bool(
        cases.block_columns or cases.adjust or cases.leave_out
    )


def _draw_folds(cases: Sample, scheme: Scheme, rng: np.random.Generator) -> np.ndarray:
    _check_enough_units(cases, scheme)
    strata = cases.block_codes if _permutes_within_blocks(cases, scheme) else cases.strata
    return draw_folds(strata, cases.units, scheme.n_folds, rng)


def _check_enough_units(cases: Sample, scheme: Scheme) -> None:
    """Refuse more folds than the smallest class has units."""
    fewest = _FEWEST_UNITS_WITH_VALIDATION if scheme.validation_share else _FEWEST_UNITS
    count, name = _smallest_class(cases)
    if count >= max(scheme.n_folds, fewest):
        return
    fix = f"Use --folds {count} or fewer" if count >= fewest else f"It needs {fewest} or more"
    noun = "groups" if cases.groups else "people"
    raise InputError(
        f"Too few {noun} for {scheme.n_folds} folds: the class {name} has {count}. {fix}."
    )


def _fits(
    cases: Sample, folds: np.ndarray, scheme: Scheme, seed: int, rng: np.random.Generator
) -> list[Fit]:
    """Divide the cases outside each fold into those who train and those who validate."""
    strata, units = cases.strata, cases.units
    fits = []
    for fold in range(folds.max() + 1):
        test = folds == fold
        validation = np.zeros(len(folds), bool)
        if scheme.validation_share:
            validation[~test] = hold_out(strata[~test], units[~test], scheme.validation_share, rng)
        train = (~test & ~validation).astype(int)
        if scheme.train_size:
            # After the validation people are gone, so that no copy of one can be trained on.
            train = _resampled(cases, train > 0, scheme.train_size, rng.spawn(1)[0])
        fits.append(Fit(seed, fold, Split(train, validation, test)))
    return fits


def _resampled(
    cases: Sample, may_train: np.ndarray, n_people: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw people without repeating anyone before all are drawn, and count each case's copies."""
    people = pd.factorize(cases.table[ID])[0]
    drawn = np.resize(rng.permutation(np.unique(people[may_train])), n_people)
    copies = np.where(may_train, np.bincount(drawn, minlength=people.max() + 1)[people], 0)
    if not cases.target.varies(cases.labels[copies > 0]):
        raise InputError(f"--train-size {n_people} leaves one class only. Raise it.")
    return copies


def _refitted_labellings(
    cases: Sample, folds: np.ndarray, scheme: Scheme, folds_rng: np.random.Generator
) -> np.ndarray:
    """Permute the labels so that the same folds serve every permutation."""
    if _permutes_within_blocks(cases, scheme):
        blocks = cases.block_codes
        if cases.split:  # whoever made the split may have looked at the labels
            blocks = crossed([blocks, folds], len(folds))
        blocks = refined_blocks(cases, blocks, folds_rng)
    else:
        blocks = folds
    check_movable(cases, blocks)
    rng = streams.REFITTED_PERMUTATIONS.generator(scheme.seed)
    return permute_labels(cases.labels, cases.units, blocks, scheme.n_permutations or 0, rng)


def _note_weak_permutations(labellings: np.ndarray, notes: Notes) -> None:
    n_permutations = len(labellings) - 1
    if 1 / len(labellings) > ALPHA:
        notes.add(
            f"With {counted(n_permutations, 'permutation')}, no p-value can reach {ALPHA}. To test "
            "for significance, raise --permutations."
        )
    n_unmoved = int((labellings == labellings[0]).all(0).sum())
    if n_unmoved and n_permutations >= _FEWEST_TO_JUDGE_MOVEMENT:
        notes.add(
            f"The permutations never changed the label of {counted(n_unmoved, 'person')}, because "
            "nobody of the other class is like them in the variables that the study controls. The "
            "test stays valid, but it has less power."
        )


def _inner_splits(folds: np.ndarray, units: np.ndarray, seed: int) -> list[InnerSplit]:
    inner = inner_splits(folds, units, streams.INNER_FOLDS.generator(seed))
    if any(split.train.sum() < 2 for split in inner):
        raise InputError(
            "There are too few people for the inner folds of nested cross-validation. Use --C 1 "
            "--gamma scale, and leave the stack out of --models."
        )
    return inner
