"""`run`, `report` and `demo`, which are not steps of a plan."""

from pathlib import Path
from typing import Any

from neurotrait.api.command import command
from neurotrait.options import PathLike
from neurotrait.storage.folders import Study


@command
def run(
    plan: PathLike,
    *,
    out: PathLike,
    jobs: int | None = None,
    cluster: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Run the steps of a TOML plan in order, and return their results. Running it again resumes.

    Parameters
    ----------
    plan
        The TOML file that lists the steps. The repository's folder examples has some.
    out
        Folder for every step's output, and for a report.html that covers all the steps.
    jobs
        Worker processes; by default one per core, or on GPUs one per card.
    cluster
        The address of a Dask scheduler whose workers share this file system, to run there instead.
    device
        cpu, cuda, or one GPU such as cuda:1; by default a GPU if PyTorch can use one.
    overwrite
        Replace the output of steps that have changed.

    Returns
    -------
    dict
        The result of each step's command, under the step's name. The key `report.html` gives the
        path of the report.

    Examples
    --------
    >>> import neurotrait
    >>> from pathlib import Path
    >>> plan = '''
    ... [[step]]
    ... each = { site = ["north", "south"] }
    ... name = "pairs-{site}"
    ... command = "match"
    ... table = "participants.tsv"
    ... target = "group"
    ... on = "age"
    ... where = "site={site}"
    ... '''
    >>> _ = Path("plan.toml").write_text(plan)
    >>> results = neurotrait.run("plan.toml", out="planned")
    >>> list(results)
    ['pairs-north', 'pairs-south', 'report.html']
    >>> set(results["pairs-south"].table["site"])
    {'south'}
    """
    from neurotrait.plans.steps import PlanOptions

    options = PlanOptions.of(locals())

    from neurotrait.api.steps import STEPS
    from neurotrait.plans.running import run_plan

    return run_plan(options, STEPS)


@command
def report(study: PathLike) -> Path:
    """Write a study's report.html again, from its tables.

    Parameters
    ----------
    study
        Folder that a study wrote.

    Returns
    -------
    pathlib.Path
        The path of the report.

    Examples
    --------
    >>> import neurotrait
    >>> neurotrait.report("study").as_posix()
    'study/report.html'
    """
    from neurotrait.reporting import write_report

    return write_report(Study.open(study))


@command
def demo(
    *,
    out: PathLike = "neurotrait-demo",
    seed: int = 0,
    jobs: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> list[Study]:
    """Simulate data and run three studies: an fMRI effect, an EEG effect, and a motion confound.

    Parameters
    ----------
    out
        Folder for the simulated data, the cohorts and the studies.
    seed
        The random seed for the simulated people, the folds and the permutations.
    jobs
        Worker processes; by default one per core, or on GPUs one per card.
    device
        cpu, cuda, or one GPU such as cuda:1; by default a GPU if PyTorch can use one.
    overwrite
        Replace a demo that is already there.

    Returns
    -------
    list of Study
        The fMRI study, the EEG study, and the confounded study.

    Examples
    --------
    This takes a minute or so.

    >>> import neurotrait
    >>> fmri_study, eeg_study, confounded_study = neurotrait.demo()
    >>> fmri_study.parcels.query("p_fwe <= 0.05")["parcel"].tolist()
    [4, 13, 22, 27, 35]
    >>> eeg_study.summary["verdict"]
    'detected'
    >>> confounded_study.summary["confounded_by"]
    ['mean_fd']
    """
    from neurotrait.simulation.options import DemoOptions

    options = DemoOptions.of(locals())

    from neurotrait.simulation.demo import run_demo

    return run_demo(options)
