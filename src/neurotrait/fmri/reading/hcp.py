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
    return _IMAGE.fullmatch(path.name) is not None


def entities(path: PurePosixPath) -> Entities | None:
    """Describe a cleaned image in BIDS's words. Return None unless it holds one known task."""
    image = _IMAGE.fullmatch(path.name)
    assert image is not None
    if single := _SINGLE_RUN.fullmatch(image["run"]):
        found = {"task": single["task"].lower(), "dir": single["direction"], "runs": "single"}
        if single["number"]:
            found["run"] = single["number"]
    elif _JOINED_REST.fullmatch(image["run"]):
        found = {"task": "rest", "runs": "joined"}
    else:
        return None
    found |= {"acq": "7T" if "_7T" in image["run"] else "3T", "proc": image["cleaning"]}
    if image["surface"]:
        found["space"] = GRAYORDINATES
        found["desc"] = "MSMAll" if "MSMAll" in image["surface"] else "MSMSulc"
    else:
        found["space"] = FSL
    if visit := _VISIT.search(str(path.parent)):
        found["ses"] = visit[1]
    return found


def without_duplicates(files: Mapping[str, Entities], wanted: Entities) -> dict[str, Entities]:
    """Keep each scan once: registered by MSMAll if there is that, and as single runs if it can."""
    kept = dict(files)
    if "desc" not in wanted and "MSMAll" in bids.values_of(kept, "desc"):
        kept = {name: found for name, found in kept.items() if found.get("desc") == "MSMAll"}

    def session(name: str) -> tuple[PurePosixPath, str, str]:
        folder = PurePosixPath(name).parent
        if "fMRI_" in folder.name:
            folder = folder.parent
        return folder, kept[name]["task"], kept[name]["acq"]

    with_single_runs = {session(name) for name in kept if not is_joined(kept[name])}
    return {
        name: found
        for name, found in kept.items()
        if not (is_joined(found) and session(name) in with_single_runs)
    }


def is_joined(found: Entities) -> bool:
    return found["runs"] == "joined"


def is_young_adult(ids: Iterable[str]) -> bool:
    """Whether these are the project's own data, by their ids. Other studies use its pipelines."""
    return all(map(_YOUNG_ADULT_ID.fullmatch, ids))


def motion_files(image: Path, file_name: str) -> list[Path]:
    """Return the files of that name for a run, or for each of the runs that an image joins."""
    files = []
    if _JOINED_REST.fullmatch(image.parent.name):
        files = [
            file
            for file in sorted(image.parent.parent.glob(f"rfMRI_REST*/{file_name}"))
            if _SINGLE_RUN.fullmatch(file.parent.name)
            and ("_7T" in file.parent.name) == ("_7T" in image.name)
        ]
    return list(filter(Path.exists, files or [image.with_name(file_name)]))


def commonest_motion_file(images: Iterable[Path]) -> str:
    """Name the record of motion that most runs have. The two measures must not be mixed."""
    counts = {PARAMETERS: 0, RELATIVE_RMS: 0}
    for image in images:
        for file_name in counts:
            counts[file_name] += bool(motion_files(image, file_name))
    return RELATIVE_RMS if counts[RELATIVE_RMS] > counts[PARAMETERS] else PARAMETERS


def segmentation(image: Path) -> Path | None:
    """Return FreeSurfer's labels for the person, at the resolution of 3T or of 7T scans."""
    folder = image.parent.parent.parent / "ROIs"
    candidates = (folder / "wmparc.2.nii.gz", folder / "wmparc.1.60.nii.gz")
    return next(filter(Path.exists, candidates), None)


def cleaned_volume(dense: Path) -> Path | None:
    """Return the volume that went through the same cleaning as a CIFTI file."""
    image = _IMAGE.fullmatch(dense.name)
    assert image is not None
    stem = f"{image['run']}_{image['cleaning']}"
    candidates = (dense.with_name(f"{stem}.nii.gz"), dense.with_name(f"{stem}.nii"))
    return next(filter(Path.exists, candidates), None)
