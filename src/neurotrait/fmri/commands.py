"""The fMRI commands. Their signatures are the command line, so heavy imports wait inside them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from neurotrait.core.errors import check_range
from neurotrait.core.options import PathLike, several
from neurotrait.core.stored import Cohort, Study


def prepare(
    input: PathLike,
    *,
    participants: PathLike,
    out: PathLike,
    id_column: str | None = None,
    values: Literal["r", "z"] | None = None,
    time_axis: Literal["rows", "columns"] | None = None,
    max_dead: float = 0.1,
    jobs: int | None = None,
    overwrite: bool = False,
) -> Cohort:
    """Turn parcel time series or connectivity matrices into a cohort of Fisher-z connectomes.

    Parameters
    ----------
    input
        Folder of .1D, .csv, .tsv, .txt or .npy files, each with its person's id in its path.
    participants
        Table with one row per person (TSV, CSV or xlsx).
    out
        Folder to write the cohort to.
    id_column
        The table's column of ids, if it is not participant_id.
    values
        Whether matrices hold Pearson r or Fisher z, where they do not show it.
    time_axis
        Whether time runs down the rows or across the columns, where the files do not show it.
    max_dead
        Exclude a scan in which more than this share of parcels is dead.
    jobs
        Worker processes; by default one per core.
    overwrite
        Replace a cohort that a different command wrote.
    """
    from neurotrait.fmri.cohort import build_cohort

    check_range("--max-dead", max_dead, 0, 1)
    return build_cohort(
        Path(input),
        Path(participants),
        Path(out),
        id_column=id_column,
        values=values,
        time_axis=time_axis,
        max_dead=max_dead,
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
    adjust: Sequence[str] = (),
    groups: str | None = None,
    blocks: str | None = None,
    permutations: int = 5000,
    folds: int = 10,
    C: float | str = "1,4,16",
    gamma: float | str = "scale/16,scale/4,scale",
    parcels: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Study:
    """Test, parcel by parcel, whether connectivity predicts a two-class trait.

    Parameters
    ----------
    cohort
        Folder that `fmri prepare` wrote.
    target
        The column to predict.
    out
        Folder to write the tables and report.html to.
    positive
        The class that high scores refer to. By default female, abnormal, 1, the class that is not
        control, or else the rarer one.
    where
        Keep only people who meet a condition, such as group=AD,control or site!=Cambridge.
        Repeatable.
    participants
        Keep only the people in this table, and add its columns.
    adjust
        A column to regress out, with betas from training people. Write site:category if numbers
        stand for categories. Repeatable.
    groups
        A column, such as family, whose people stay together in every split.
    blocks
        A column, such as site, within which labels are permuted.
    permutations
        How many permutations; 0 skips the test.
    folds
        Cross-validation folds.
    C
        The SVM's cost. One value fixes it; of several, inner folds pick one.
    gamma
        The kernel's width, where scale is 1 / features. One value fixes it.
    parcels
        Classify only these parcels, such as 1-20,35. Their features still span the whole brain.
    seed
        Decides the folds and the permutations.
    jobs
        Worker processes; by default one per core.
    device
        cpu or cuda; by default a CUDA GPU if there is one.
    overwrite
        Replace a study that is already there.
    """
    from neurotrait.core.sample import select_sample

    opened = Cohort.open(cohort, "fMRI cohort")
    sample = select_sample(
        opened.participants,
        target=target,
        positive=positive,
        where=several(where),
        participants=Path(participants) if participants else None,
        adjust=several(adjust),
        groups=groups,
        blocks=blocks,
    )

    from neurotrait.fmri.analysis import run_study

    return run_study(
        opened,
        sample,
        Path(out),
        permutations=permutations,
        folds=folds,
        C=several(C),
        gamma=several(gamma),
        parcels=parcels,
        seed=seed,
        jobs=jobs,
        device=device,
        overwrite=overwrite,
    )
