"""Output of the HCP pipelines: Young Adult (S1200 and 2025), Aging and Development.

A run lies in `<subject>/MNINonLinear/Results/<run>/`, and its files' names start with `<run>`.
Only images that FIX has cleaned are read.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from neurotrait.cohorts import bids
from neurotrait.cohorts.bids import Entities
from neurotrait.fmri.atlas.catalogue import FSL, GRAYORDINATES

PARAMETERS = "Movement_Regressors.txt"
"""Three shifts in mm, three rotations in degrees, and their differences.

`Movement_Regressors_hp0_clean.txt` is no substitute: its columns are standardised and cleaned.
"""
RELATIVE_RMS = "Movement_RelativeRMS.txt"
"""The root mean square displacement from each volume to the next, in mm."""

_IMAGE = re.compile(
    r"(?P<run>[rt]?fMRI_\w+?)(?P<surface>_Atlas(?:_MSMAll)?)?"
    r"_(?P<cleaning>hp(?:pd)?\d+_clean(?:_rclean)?(?:_tclean)?)\.(?:dtseries\.nii|nii(?:\.gz)?)"
)
# The youngest children have shorter runs, such as REST1a and REST1b.
_SINGLE_RUN = re.compile(
    r"[rt]fMRI_(?P<task>[A-Z]+)(?:(?P<number>\d+)[a-z]?)?(?:_7T)?_(?P<direction>LR|RL|AP|PA)"
)
_JOINED_REST = re.compile(r"rfMRI_REST(?:_7T)?")
_VISIT = re.compile(r"_(V\d+)_MR\b")
_YOUNG_ADULT_ID = re.compile(r"(?:sub-)?[1-9]\d{5}")


def is_cleaned_image(path: PurePosixPath) -> bool:
    """Whether a file is named as a volume or CIFTI file that FIX has cleaned."""
    return _IMAGE.fullmatch(path.name) is not None


def entities(path: PurePosixPath) -> Entities | None:
    """Describe a cleaned image in BIDS's words. Return None unless it holds one known task."""
    image = _IMAGE.fullmatch(path.name)
    assert image is not None
    if single := _SINGLE_RUN.fullmatch(image["run"]):
        described = {"task": single["task"].lower(), "dir": single["direction"], "runs": "single"}
        if single["number"]:
            described["run"] = single["number"]
    elif _JOINED_REST.fullmatch(image["run"]):
        described = {"task": "rest", "runs": "joined"}
    else:
        return None
    described["acq"] = "7T" if _is_7t(image["run"]) else "3T"
    described["proc"] = image["cleaning"]
    if image["surface"]:
        described["space"] = GRAYORDINATES
        described["desc"] = "MSMAll" if "MSMAll" in image["surface"] else "MSMSulc"
    else:
        described["space"] = FSL
    if visit := _VISIT.search(str(path.parent)):
        described["ses"] = visit[1]
    return described


def _is_7t(name: str) -> bool:
    return "_7T" in name


def without_duplicates(files: Mapping[str, Entities], wanted: Entities) -> dict[str, Entities]:
    """Keep each scan once: registered by MSMAll if there is that, and as single runs if it can."""
    if "desc" not in wanted and "MSMAll" in bids.values_of(files, "desc"):
        files = {name: run for name, run in files.items() if run.get("desc") == "MSMAll"}
    with_single_runs = {_session(name, run) for name, run in files.items() if not is_joined(run)}
    return {
        name: run
        for name, run in files.items()
        if not is_joined(run) or _session(name, run) not in with_single_runs
    }


def _session(name: str, run: Entities) -> tuple[PurePosixPath, str, str]:
    """Return what a joined scan shares with its single runs: folder, task and field strength."""
    folder = PurePosixPath(name).parent
    if "fMRI_" in folder.name:  # each run has a folder, so go up to the one that holds them all
        folder = folder.parent
    return folder, run["task"], run["acq"]


def is_joined(run: Entities) -> bool:
    """Whether an image with these entities is several runs end to end."""
    return run["runs"] == "joined"


def is_young_adult(ids: Iterable[str]) -> bool:
    """Whether these are the project's own data, by their ids. Other studies use its pipelines."""
    return all(map(_YOUNG_ADULT_ID.fullmatch, ids))


def motion_files(image: Path, file_name: str) -> list[Path]:
    """Return the files of that name for a run, or for each of the runs that an image joins."""
    if _JOINED_REST.fullmatch(image.parent.name):
        of_single_runs = [
            file
            for file in sorted(image.parent.parent.glob(f"rfMRI_REST*/{file_name}"))
            if _SINGLE_RUN.fullmatch(file.parent.name)
            and _is_7t(file.parent.name) == _is_7t(image.name)
        ]
        if of_single_runs:
            return [file for file in of_single_runs if file.exists()]  # a link may lead nowhere
    beside_image = image.with_name(file_name)
    return [beside_image] if beside_image.exists() else []


def commonest_motion_file(images: Iterable[Path]) -> str:
    """Name the record of motion that most runs have. The two measures must not be mixed."""
    counts = {PARAMETERS: 0, RELATIVE_RMS: 0}
    for image in images:
        for file_name in counts:
            if motion_files(image, file_name):
                counts[file_name] += 1
    return RELATIVE_RMS if counts[RELATIVE_RMS] > counts[PARAMETERS] else PARAMETERS


def segmentation(image: Path) -> Path | None:
    """Return FreeSurfer's labels for the person, at the resolution of 3T or of 7T scans."""
    folder = image.parent.parent.parent / "ROIs"
    return _first_existing(folder / "wmparc.2.nii.gz", folder / "wmparc.1.60.nii.gz")


def cleaned_volume(dense: Path) -> Path | None:
    """Return the volume that went through the same cleaning as a CIFTI file."""
    image = _IMAGE.fullmatch(dense.name)
    assert image is not None
    stem = f"{image['run']}_{image['cleaning']}"
    return _first_existing(dense.with_name(f"{stem}.nii.gz"), dense.with_name(f"{stem}.nii"))


def _first_existing(*paths: Path) -> Path | None:
    return next((path for path in paths if path.exists()), None)
