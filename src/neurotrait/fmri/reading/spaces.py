"""Which template scans are in, and whether an atlas is drawn in it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from neurotrait.cohorts import bids
from neurotrait.cohorts.bids import Entities
from neurotrait.cohorts.in_memory import Source
from neurotrait.errors import InputError, listing
from neurotrait.fmri import images
from neurotrait.fmri.atlas.catalogue import ATLASES, FSL, GRAYORDINATES, ICBM
from neurotrait.notes import Notes

NATIVE = re.compile("t1w|t2w|anat|func|native|individual|scanner|orig|none", re.IGNORECASE)
_STANDARD = re.compile(r"MNI.*|fsLR", re.IGNORECASE)
# The adult MNI templates agree to a few millimetres. IXI549Space is SPM's. `template` and
# `standard` say no more than a name without a space does.
_ADULT = re.compile(
    r"(fsl)?(mni|icbm)(\d.*|colin27|nonlinear)?|ixi549space|fsl|fslr|template|standard",
    re.IGNORECASE,
)
_YOUNG = re.compile(r"infant|pa?ediatric|neonat|fetal|dhcp|nihpd", re.IGNORECASE)


def is_adult(space: str) -> bool:
    """Whether the named atlases, and the masks of the MNI template, fit scans in this space."""
    return bool(_ADULT.fullmatch(space)) and not _YOUNG.search(space)


def one_space(
    files: Mapping[str, Entities], *, needed: bool, surface: bool, notes: Notes
) -> dict[str, Entities]:
    """Keep the files of the one standard space. `needed` refuses files that are in none."""
    spaces = bids.values_of(files, "space")
    standard = [space for space in spaces if _STANDARD.fullmatch(space)]
    if not standard:
        if needed:
            raise InputError(
                f"The scans are in no standard space (only {listing(spaces) or 'their own'}), so "
                "no named atlas fits them. Normalise them, as fMRIPrep's --output-spaces does. If "
                "they are in another template, name it with --space, and give an --atlas for it."
            )
        return dict(files)
    fitting = [space for space in standard if (space == GRAYORDINATES) == surface] or standard
    if len(fitting) > 1:
        raise InputError(f"There are several spaces: {listing(standard)}. Choose with --space.")
    if len(standard) > 1:
        notes.add(f"Of the spaces {listing(standard)}, {fitting[0]} was read (see --space).")
    return {name: found for name, found in files.items() if found.get("space") == fitting[0]}


def space_of_parcels(
    files: Mapping[str, Entities], paths: Sequence[Source], wanted: Entities
) -> str:
    """Return the space in which to draw the parcels of series or matrices."""
    if all(map(images.is_cifti, paths)):
        return GRAYORDINATES
    named = [space for space in _named(files, wanted) if is_adult(space)]
    return _usual_spelling(named[0]) if named else FSL


def space_of_scans(
    files: Mapping[str, Entities], paths: Sequence[Source], wanted: Entities, atlases: Sequence[str]
) -> str:
    """Return the scans' template: by their names, --space, the atlas's name, or their grid."""
    named = _named(files, wanted)
    if all(map(images.is_cifti, paths)):
        return next(filter(_YOUNG.search, named), GRAYORDINATES)
    others = [space for space in named if not is_adult(space)]
    cohorts = bids.values_of(files, "cohort")
    if others and len(cohorts) > 1 and "cohort" not in wanted:
        raise InputError(
            f"The scans are in the templates of several ages: {others[0]}, cohort "
            f"{listing(cohorts)}. Choose with --select cohort={cohorts[0]}, or, if your atlas fits "
            "them all, give --select cohort=all."
        )
    if named:
        return _usual_spelling((others or named)[0])
    for drawn_in in map(_space_in_name, atlases):
        if drawn_in and _YOUNG.search(drawn_in):
            return drawn_in
    for path in paths[:9]:
        try:
            image = images.open_nifti(path)
        except InputError:
            continue
        if np.allclose(image.affine[:3, 3], [-96, -132, -78], atol=0.6):
            return ICBM
    return FSL


def check_atlases(atlases: Sequence[str], space: str) -> None:
    """Refuse an adult atlas for scans in another template, and a child's atlas for adults' scans.

    A file is judged by its name, and trusted if that names no template.
    """
    for atlas in atlases:
        drawn_in = _space_in_name(atlas)
        if drawn_in is None:
            continue
        wrong = _YOUNG.search(drawn_in) if is_adult(space) else is_adult(drawn_in)
        if wrong:
            raise InputError(
                f"The scans are in {space}, but the atlas {Path(atlas).name} is drawn in "
                f"{drawn_in}, so its parcels would lie in the wrong places. Normalise the scans "
                f"to {drawn_in}, or give --atlas a file that is drawn in {space}. If its name "
                f"mentions another template too, add _space-{space} to it."
            )


def _named(files: Mapping[str, Entities], wanted: Entities) -> list[str]:
    stated = [] if wanted.get("space", bids.ALL) == bids.ALL else [wanted["space"]]
    return bids.values_of(files, "space") or stated


def _usual_spelling(space: str) -> str:
    return next((known for known in (FSL, ICBM) if bids.same(known, space)), space)


def _space_in_name(atlas: str) -> str | None:
    """Return the template that an `--atlas` is drawn in, if its name shows that."""
    if atlas.partition(":")[0].casefold() in ATLASES:
        return FSL
    name = Path(atlas).name
    found = bids.entities(Path(name))
    # A file that was warped to another template often keeps its first one's name as well.
    if "space" in found:
        return found["space"]
    if young := re.search("MNIInfant|UNCInfant|MNIPediatricAsym", name):
        return young[0]
    return found.get("tpl") or ("MNI152" if "MNI152" in name else None)
