"""The EEG commands. Their signatures are the command line, so heavy imports wait inside them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from neurotrait.core.errors import InputError, check_range
from neurotrait.core.options import PathLike, several
from neurotrait.core.stored import Cohort, Study


def prepare(
    input: PathLike,
    *,
    participants: PathLike,
    out: PathLike,
    id_column: str | None = None,
    crop: tuple[float, float] = (60, 1200),
    window: float = 60,
    channels: Literal[19, 21] | None = None,
    no_asr: bool = False,
    jobs: int | None = None,
    overwrite: bool = False,
) -> Cohort:
    """Turn EDF recordings into a cohort: 100 Hz, high-passed, average-referenced and z-scored.

    Parameters
    ----------
    input
        Folder of EDF files, each with its person's id in its path.
    participants
        Table with one row per person (TSV, CSV or xlsx).
    out
        Folder to write the cohort to.
    id_column
        The table's column of ids, if it is not participant_id.
    crop
        First and last second to keep. A shorter recording is kept if one window remains.
    window
        Length of a training window in seconds.
    channels
        The scalp electrodes (19), or those and the ears (21). By default 21 if all files have them.
    no_asr
        Skip artifact subspace reconstruction. This version has none, so the option is required.
    jobs
        Worker processes; by default one per core.
    overwrite
        Replace a cohort that a different command wrote.
    """
    if not no_asr:
        raise InputError(
            "This version has no artifact subspace reconstruction (ASR), which the paper's recipe "
            "includes. Give --no-asr to prepare the recordings without it."
        )
    check_range("--window", window, 6, 1200)
    if not 0 <= crop[0] <= crop[1] - window or crop[1] > 10**6:
        raise InputError(
            f"--crop {crop[0]:g} {crop[1]:g}: give a first and a last second, from 0 to 1,000,000 "
            f"and at least one window ({window:g} s) apart."
        )

    from neurotrait.eeg.cohort import build_cohort

    return build_cohort(
        Path(input),
        Path(participants),
        Path(out),
        id_column=id_column,
        crop=crop,
        window=window,
        channels=channels,
        jobs=jobs,
        overwrite=overwrite,
    )


def study(
    cohort: PathLike,
    *,
    target: str,
    out: PathLike,
    positive: str | None = None,
    where: Sequence[str] = (),
    participants: PathLike | None = None,
    groups: str | None = None,
    model: Literal["shallow"] = "shallow",
    seeds: int = 10,
    epochs: int = 35,
    folds: int = 5,
    batch_size: int = 64,
    learning_rate: float = 0.000625,
    seed: int = 0,
    jobs: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Study:
    """Train a network to predict a two-class trait, and score it on people it has not seen.

    Parameters
    ----------
    cohort
        Folder that `eeg prepare` wrote.
    target
        The column to predict.
    out
        Folder to write the tables, the models and report.html to.
    positive
        The class that high scores and sensitivity refer to. By default female, abnormal, 1, the
        class that is not control, or else the rarer one.
    where
        Keep only people who meet a condition, such as group=AD,control or site!=Cambridge.
        Repeatable.
    participants
        Keep only the people in this table, and add its columns.
    groups
        A column, such as family, whose people stay together in every split.
    model
        The network.
    seeds
        How many times to repeat the study, with new splits and starting weights.
    epochs
        Passes over the training windows.
    folds
        Cross-validation folds. Unused if the table has a split column of train and eval or test.
    batch_size
        Most windows in one training step.
    learning_rate
        AdamW's rate at the start of the cosine schedule.
    seed
        The first of the seeds.
    jobs
        Worker processes; by default one per core.
    device
        cpu or cuda; by default a CUDA GPU if there is one.
    overwrite
        Replace a study that is already there.
    """
    from neurotrait.core.sample import select_sample

    opened = Cohort.open(cohort, "EEG cohort")
    sample = select_sample(
        opened.participants,
        target=target,
        positive=positive,
        where=several(where),
        participants=Path(participants) if participants else None,
        groups=groups,
    )

    from neurotrait.eeg.analysis import run_study
    from neurotrait.eeg.training import Recipe

    return run_study(
        opened,
        sample,
        Path(out),
        model=model,
        recipe=Recipe(epochs, batch_size, learning_rate),
        seeds=seeds,
        folds=folds,
        seed=seed,
        jobs=jobs,
        device=device,
        overwrite=overwrite,
    )
