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
_YOUNG_TEMPLATE_IN_NAME = re.compile("MNIInfant|UNCInfant|MNIPediatricAsym")
# Where the first voxel of the ICBM template's grid lies, in mm. At 2 mm it is half a mm off.
_ICBM_ORIGIN = (-96, -132, -78)
_ORIGIN_TOLERANCE = 0.6
_GRIDS_EXAMINED = 9


def is_adult(space: str) -> bool:
    """Whether the named atlases, and the masks of the MNI template, fit scans in this space."""
    return bool(_ADULT.fullmatch(space)) and not _is_young(space)


def _is_young(space: str) -> bool:
    return _YOUNG.search(space) is not None


def one_space(
    files: Mapping[str, Entities], *, needed: bool, surface: bool, notes: Notes
) -> dict[str, Entities]:
    """Keep the files of the one standard space that suits the atlas.

    `needed` refuses files that are in none. `surface` says that the atlas needs CIFTI.
    """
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
    if surface:
        fitting = [space for space in standard if space == GRAYORDINATES]
    else:
        fitting = [space for space in standard if space != GRAYORDINATES]
    if not fitting:
        fitting = standard
    if len(fitting) > 1:
        raise InputError(f"There are several spaces: {listing(standard)}. Choose with --space.")
    chosen = fitting[0]
    if len(standard) > 1:
        notes.add(f"Of the spaces {listing(standard)}, {chosen} was read (see --space).")
    return {name: entities for name, entities in files.items() if entities.get("space") == chosen}


def space_of_parcels(
    files: Mapping[str, Entities], paths: Sequence[Source], wanted: Entities
) -> str:
    """Return the space in which to draw the parcels of series or matrices."""
    if all(map(images.is_cifti, paths)):
        return GRAYORDINATES
    adult_spaces = [space for space in _named_spaces(files, wanted) if is_adult(space)]
    return _usual_spelling(adult_spaces[0]) if adult_spaces else FSL


def space_of_scans(
    files: Mapping[str, Entities], paths: Sequence[Source], wanted: Entities, atlases: Sequence[str]
) -> str:
    """Return the scans' template: by their names, --space, the atlas's name, or their grid."""
    named = _named_spaces(files, wanted)
    if all(map(images.is_cifti, paths)):
        young_spaces = [space for space in named if _is_young(space)]
        return young_spaces[0] if young_spaces else GRAYORDINATES

    other_templates = [space for space in named if not is_adult(space)]
    if other_templates:
        _check_one_age_group(files, wanted, other_templates[0])
        return other_templates[0]
    if named:
        return _usual_spelling(named[0])
    for atlas in atlases:
        drawn_in = _space_in_name(atlas)
        if drawn_in and _is_young(drawn_in):
            return drawn_in
    return ICBM if any(map(_is_on_icbm_grid, paths[:_GRIDS_EXAMINED])) else FSL


def _check_one_age_group(files: Mapping[str, Entities], wanted: Entities, space: str) -> None:
    """Refuse a mixture of a template's age groups, which BIDS calls its `cohort`s."""
    age_groups = bids.values_of(files, "cohort")
    if len(age_groups) > 1 and "cohort" not in wanted:
        raise InputError(
            f"The scans are in the templates of several ages: {space}, cohort "
            f"{listing(age_groups)}. Choose with --select cohort={age_groups[0]}, or, if your "
            "atlas fits them all, give --select cohort=all."
        )


def _is_on_icbm_grid(path: Source) -> bool:
    try:
        image = images.open_nifti(path)
    except InputError:
        return False
    return np.allclose(image.affine[:3, 3], _ICBM_ORIGIN, atol=_ORIGIN_TOLERANCE)


def check_atlases(atlases: Sequence[str], space: str) -> None:
    """Refuse an adult atlas for scans in another template, and a child's atlas for adults' scans.

    A file is judged by its name, and trusted if that names no template.
    """
    for atlas in atlases:
        drawn_in = _space_in_name(atlas)
        if drawn_in is None:
            continue
        wrong = _is_young(drawn_in) if is_adult(space) else is_adult(drawn_in)
        if wrong:
            raise InputError(
                f"The scans are in {space}, but the atlas {Path(atlas).name} is drawn in "
                f"{drawn_in}, so its parcels would lie in the wrong places. Normalise the scans "
                f"to {drawn_in}, or give --atlas a file that is drawn in {space}. If its name "
                f"mentions another template too, add _space-{space} to it."
            )


def _named_spaces(files: Mapping[str, Entities], wanted: Entities) -> list[str]:
    """Return the spaces in the files' names, or else the one that --space gives."""
    if in_names := bids.values_of(files, "space"):
        return in_names
    stated = wanted.get("space", bids.ALL)
    return [] if stated == bids.ALL else [stated]


def _usual_spelling(space: str) -> str:
    for known in (FSL, ICBM):
        if bids.same(known, space):
            return known
    return space


def _space_in_name(atlas: str) -> str | None:
    """Return the template that an `--atlas` is drawn in, if its name shows that."""
    without_ranges = atlas.partition(":")[0]
    if without_ranges.casefold() in ATLASES:
        return FSL
    name = Path(atlas).name
    entities = bids.entities(Path(name))
    # A file that was warped to another template often keeps its first one's name as well.
    if "space" in entities:
        return entities["space"]
    if young := _YOUNG_TEMPLATE_IN_NAME.search(name):
        return young[0]
    if "tpl" in entities:
        return entities["tpl"]
    return "MNI152" if "MNI152" in name else None
