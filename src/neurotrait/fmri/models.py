"""A study's tasks: one parcel's classifier, or the whole brain's, within and across cohorts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from neurotrait.core.device import one_thread
from neurotrait.core.tasks import Result, Task
from neurotrait.fmri.classifier import Design, cross_validate, fit_predict
from neurotrait.fmri.connections import Connections, stacked

WHOLE_BRAIN = "whole_brain"


class Target(NamedTuple):
    """People to apply a model to."""

    connections: Connections
    covariates: np.ndarray


def task(
    key: str,
    parcel: int | None,
    training: Connections,
    design: Design,
    targets: Sequence[Target],
    device: str,
) -> Task:
    """Plan the cross-validation of one parcel's model, or for None the whole brain's."""
    if parcel is None:
        # The grid is stated for one parcel's features. The whole brain is not permuted.
        share = 2 / len(training.places)
        gammas = [gamma * share for gamma in design.gammas]
        design = replace(design, labellings=design.labellings[:1], gammas=gammas)
    n_labellings, n = design.labellings.shape
    splits = design.folds.max() + 1 + len(design.inner)
    fits = splits + len(design.inner) * (len(design.grid) - 1)
    seconds = fits * (2e-3 + 3e-10 * (n + 100) ** 2 * (n_labellings + 100))
    seconds += splits * 3e-11 * (n + 200) ** 2 * _n_features(parcel, len(training.places))
    return Task(key, partial(_classify, parcel, training, design, targets, device), seconds)


def apply_model(
    parcel: int | None,
    training: Target,
    labels: np.ndarray,
    target: Target,
    C: float,
    gamma: float,
    device: str,
) -> np.ndarray:
    """Train on the whole sample and score `target`, on the parcels that both have."""
    shared = target.connections.present
    if parcel is not None and parcel not in shared:
        return np.full(len(target.covariates), np.nan, np.float32)
    gamma *= _n_features(parcel, len(training.connections.places)) / _n_features(
        parcel, len(shared)
    )
    blocks = stacked([training.connections, target.connections], parcel, shared)
    covariates = np.vstack([training.covariates, target.covariates])
    with one_thread():
        return fit_predict(blocks, covariates, labels, C, gamma, device)


def _n_features(parcel: int | None, n_parcels: int) -> int:
    return n_parcels - 1 if parcel is not None else n_parcels * (n_parcels - 1) // 2


def _classify(
    parcel: int | None,
    training: Connections,
    design: Design,
    targets: Sequence[Target],
    device: str,
) -> Result:
    read = partial(stacked, [training], parcel, training.present)
    with one_thread():
        outcome = cross_validate(read if parcel is None else next(read()), design, device)
    C, gamma = np.exp(np.log(design.grid)[outcome.picks].mean(0))
    arrays = {"scores": outcome.scores, "decisions": outcome.decisions}
    source = Target(training, design.covariates)
    for index, target in enumerate(targets):
        arrays[f"test{index}"] = apply_model(
            parcel, source, design.labellings[0], target, C, gamma, device
        )
    return Result({"C": C, "gamma": gamma}, arrays)
