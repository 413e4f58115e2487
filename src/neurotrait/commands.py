"""The commands that serve both kinds of data."""

from pathlib import Path

from neurotrait.core.options import PathLike
from neurotrait.core.stored import Study


def report(study: PathLike) -> Path:
    """Write a study's report.html again, from its tables.

    Parameters
    ----------
    study
        Folder that a study wrote.
    """
    from neurotrait.reporting import write_report

    return write_report(Study.open(study))


def demo(
    *,
    out: PathLike = "neurotrait-demo",
    seed: int = 0,
    jobs: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> list[Study]:
    """Simulate an fMRI and an EEG cohort with planted effects, and study both.

    Parameters
    ----------
    out
        Folder for the simulated data, the cohorts and the studies.
    seed
        Decides the simulated people, the folds and the permutations.
    jobs
        Worker processes; by default one per core.
    device
        cpu or cuda; by default a CUDA GPU if there is one.
    overwrite
        Replace a demo that is already there.
    """
    from neurotrait.simulation.demo import run_demo

    return run_demo(Path(out), seed=seed, jobs=jobs, device=device, overwrite=overwrite)
