"""The tables of an EEG study's network: its seeds, its training and its head maps."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd
from safetensors.torch import load

from neurotrait.eeg.features.recognition import signatures
from neurotrait.eeg.interpreting.band_removal import band_removal
from neurotrait.eeg.interpreting.gradients import gradients_by_band, gradients_by_frequency
from neurotrait.eeg.models.learning import judge_learning
from neurotrait.eeg.models.network import NETWORK, EegJob
from neurotrait.eeg.networks.architectures import (
    ARCHITECTURES,
    architecture_of,
    build,
    outputs_for_fixed_input,
)
from neurotrait.eeg.options import VALIDATION_SHARE
from neurotrait.eeg.summary import EegFacts, NetworkSummary
from neurotrait.notes import Notes
from neurotrait.stats.intervals import standard_error
from neurotrait.storage.draft import Draft
from neurotrait.study.analysis import Findings, Judge
from neurotrait.study.checks.comparison import Claim, ModelResult, against_chance
from neurotrait.study.checks.suite import Checks
from neurotrait.study.design.records import Split
from neurotrait.study.people.arms import Arms
from neurotrait.study.people.sample import Sample
from neurotrait.study.summary import Obstacle
from neurotrait.study.targets import HeldOut
from neurotrait.tables.ids import ID


def write_network_results(
    draft: Draft,
    job: EegJob,
    main: ModelResult,
    arms: Arms,
    channels: Sequence[str],
    checks: Checks,
    judge: Judge,
    notes: Notes,
) -> Findings:
    """Test the network against chance in every arm, and write its tables."""
    design = job.design
    _write_training(draft, job, checks.cases, notes)
    draft.table("models/recordings", signatures(arms.training.subset))
    draft.table("gradients", gradients_by_band(job, channels, checks.levels))
    draft.table("gradients_by_frequency", gradients_by_frequency(job, channels))
    draft.table("band_removal", band_removal(job, main.training))

    held_out = {arms.training: main.training} | {arm: main.tests[arm.name] for arm in arms.tests}
    tables = []
    for arm in arms:
        table = pd.DataFrame({"cohort": arm.name, "role": str(arm.role), "seed": design.seeds})
        tables.append(table.join(design.target.evaluate_runs(held_out[arm])))
    draft.table("seeds", pd.concat(tables))

    seed = design.seeds[0]
    learning = judge_learning(design, NETWORK.arrays(job, "training_scores"))
    cases = {arm: arm.sample.cases() for arm in arms.tests}
    cases[arms.training] = checks.cases.take(design.scored)
    summaries, assessments = {}, {}
    for arm in arms:
        summaries[arm], claim = network_summary(held_out[arm], cases[arm], seed, notes)
        # Not having learned is also why a network gives everyone one class.
        could_tell = claim.obstacle != Obstacle.TOO_FEW_PEOPLE
        if could_tell and not learning.has_learned and not claim.beats_null:
            claim = claim._replace(obstacle=Obstacle.NOT_LEARNED)
        assessments[arm] = judge(arm, claim)
    return Findings(
        study=EegFacts(
            n_seeds=len(design.seeds),
            n_recordings=len(arms.training.sample.table),
            channels=list(channels),
            bands=job.training.data.bands,
            network=architecture_of(job.settings.model).title,
            validation_share=VALIDATION_SHARE,
            training_score=learning.training_score,
            has_learned=learning.has_learned,
            network_outputs=_outputs_of_users_network(job),
        ),
        training=summaries[arms.training],
        tests={arm.name: summaries[arm] for arm in arms.tests},
        assessments=assessments,
    )


def network_summary(
    held_out: HeldOut, cases: Sample, seed: int, notes: Notes
) -> tuple[NetworkSummary, Claim]:
    """Average the seeds' scores of some cases, and test that mean against chance."""
    by_seed = cases.target.evaluate_runs(held_out)
    error = standard_error(by_seed[cases.target.measure].to_numpy())
    tested, claim = against_chance(held_out, cases, seed, notes)
    summary = NetworkSummary(
        **asdict(tested),
        **by_seed.drop(columns=cases.target.measure).mean().to_dict(),
        standard_error=error,
        sd=None if error is None else error * np.sqrt(len(by_seed)),
    )
    return summary, claim


def _outputs_of_users_network(job: EegJob) -> list[float] | None:
    """Return what `predict` checks a user's network against. A built-in one needs no check."""
    name = job.settings.model
    if name in ARCHITECTURES:
        return None
    n_channels, n_outputs = job.training.data.n_channels, job.design.target.n_outputs
    module = build(name, n_channels, n_outputs, job.settings.dropout)
    module.load_state_dict(load(NETWORK.array(job, 0, "weights").tobytes()))
    return outputs_for_fixed_input(module, name, n_channels, n_outputs)


def _write_training(draft: Draft, job: EegJob, cases: Sample, notes: Notes) -> None:
    """Write each fit's learning curves, and the part that each person played in it."""
    columns = ["train_loss", "validation_loss", f"validation_{cases.target.measure}"]
    curves, splits, windows_at_once = [], [], []
    for index, fit in enumerate(job.design.fits):
        record = NETWORK.record(job, index)
        which_fit = {"seed": fit.seed, "fold": fit.fold + 1}
        curve = pd.DataFrame(NETWORK.array(job, index, "curves"), columns=columns)
        epochs = pd.DataFrame({**which_fit, "epoch": curve.index + 1})
        curves.append(epochs.join(curve).assign(kept=epochs["epoch"] == record["best_epoch"]))
        roles = np.select([members > 0 for members in fit.split], Split._fields, "unused")
        splits.append(
            pd.DataFrame(
                {ID: cases.table[ID], **which_fit, "role": roles, "copies": fit.split.train}
            )
        )
        windows_at_once.append(record["at_once"])
    draft.table("learning_curves", pd.concat(curves))
    draft.table("splits", pd.concat(splits).drop_duplicates())
    if min(windows_at_once) < job.settings.batch_size:
        notes.add(
            "The GPU had too little memory for a whole batch, so each batch was split into parts "
            f"of {min(windows_at_once)} windows. Batch normalisation was computed within each part."
        )
