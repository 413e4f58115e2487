"""Recognising what a pipeline wrote, and choosing the runs to read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal

from neurotrait.cohorts import bids
from neurotrait.cohorts.bids import Entities
from neurotrait.cohorts.in_memory import InMemory, Source
from neurotrait.errors import InputError, listing
from neurotrait.fmri import images
from neurotrait.fmri.reading import arrays, hcp, parcel_files, provenance, spaces
from neurotrait.fmri.reading.companions import (
    BRAIN_MASK,
    CONFOUNDS,
    XCPD_MOTION,
    XCPD_OUTLIERS,
    Companions,
)
from neurotrait.notes import Notes

SUFFIXES = (*arrays.SUFFIXES, *images.SUFFIXES)
_FMRIPREP_SCAN = re.compile(
    r"sub-.*(_desc-preproc_bold\.nii(\.gz)?|_bold_(space-\w+_)?preproc\.nii(\.gz)?"
    r"|_space-fsLR_(den-\w+_)?bold\.dtseries\.nii)"
)
_CIFTI_MAP_SUFFIXES = (".dlabel.nii", ".plabel.nii", ".dscalar.nii", ".pscalar.nii")

Kind = Literal["preproc", "HCP", "parcels", "images", "arrays"]
"""What the files hold, and how they are named.

`preproc` and `HCP` are scans named as by fMRIPrep and by HCP, and `images` are scans named in any
way. `parcels` are series or matrices named as by XCP-D, and `arrays` are those named in any way.
"""
_KINDS_IN_WORDS = {"preproc": "preprocessed scans", "HCP": "HCP runs", "parcels": "parcel files"}


@dataclass(frozen=True)
class Run:
    """A scan, or its series or matrix, and the files beside it that describe it."""

    path: Source
    confounds: Path | None = None
    movement: Path | None = None
    """Head motion without a header, as HCP and SPM write it."""
    outliers: Path | None = None
    sidecar: Path | None = None
    mask: Path | None = None
    tissue: dict[str, Path] = field(default_factory=dict)
    """For `white_matter` and `csf`: a mask, a probability map or a segmentation."""
    volume: Path | None = None
    """For CIFTI, which holds only grey matter: the same run as a volume, to measure tissue in."""
    joined: bool = False
    """Whether the scan is several runs end to end."""
    joined_movements: tuple[Path, ...] = ()
    """The `movement` of each of those runs, not necessarily in their order."""

    @property
    def files(self) -> list[Source]:
        """Every file that the run's result depends on, starting with `path`."""
        optional = (
            self.confounds,
            self.movement,
            self.outliers,
            self.sidecar,
            self.mask,
            self.volume,
        )
        present = [file for file in optional if file is not None]
        return [self.path, *present, *self.tissue.values(), *self.joined_movements]


@dataclass(frozen=True)
class Sources:
    """The runs that were chosen from the input."""

    root: Path
    kind: Kind
    files: dict[str, Entities]
    """Each chosen run's path below `root`, and the entities in its name."""
    companions: Companions
    in_memory: Mapping[str, InMemory] = field(default_factory=dict)
    """The runs themselves, if the input is no folder."""
    hcp_motion_file: str = hcp.PARAMETERS
    """Which of HCP's two records of head motion is read, for everyone."""

    @property
    def dense(self) -> bool:
        """Whether the files hold voxels or vertices, rather than parcels."""
        return self.kind not in ("parcels", "arrays")

    def pipeline(self, people: Mapping[str, str], wanted: Entities) -> str:
        """Name the pipeline that wrote the files, or else say `images`, `parcels` or `arrays`.

        `people` gives the person of each file that is read.
        """
        if self.kind == "HCP":
            return "HCP" if hcp.is_young_adult(people.values()) else "HCP Pipelines"
        if self.kind in ("images", "arrays"):
            return self.kind
        pipelines = provenance.pipelines_of(self.root, people, self.companions.folders)
        known = sorted(pipeline for pipeline in pipelines if pipeline)
        if len(known) > 1 and bids.FILE not in wanted:
            raise InputError(
                f"{self.root} holds output of {' and '.join(known)}. Name the folder of one, or "
                f"keep them all with --select {bids.FILE}={bids.ALL}."
            )
        one_wrote_all = len(known) == 1 and None not in pipelines
        # fMRIPrep writes no parcels: some other program left them in its folder.
        left_by_another = known == ["fMRIPrep"] and not self.dense
        if one_wrote_all and not left_by_another:
            return known[0]
        return "images" if self.dense else "parcels"

    def run(self, name: str) -> Run:
        """Return one of `files`, with the files that go with it."""
        if name in self.in_memory:
            return Run(self.in_memory[name])
        if self.kind == "HCP":
            return self._hcp_run(name)
        if self.kind == "parcels":
            confounds = self._beside(name, XCPD_MOTION)
            outliers = self._beside(name, XCPD_OUTLIERS)
        else:
            confounds = self._beside(name, CONFOUNDS)
            outliers = None
        path = PurePosixPath(name)
        return Run(
            self.root / path,
            confounds=confounds,
            movement=self.companions.spm_motion(path),
            outliers=outliers,
            sidecar=self.companions.sidecar(path),
            mask=self._beside(name, BRAIN_MASK, also_same=("space", "cohort", "res")),
            tissue=self.companions.tissue_maps(path, self.files[name]),
        )

    def _beside(
        self, name: str, pattern: re.Pattern[str], also_same: Sequence[str] = ()
    ) -> Path | None:
        """Find a run's file of one kind: by entities if the names are BIDS's, else by words."""
        path = PurePosixPath(name)
        if self.kind in ("preproc", "parcels"):
            return self.companions.by_entities(path, self.files[name], pattern, also_same)
        return self.companions.by_name(path, pattern)

    def _hcp_run(self, name: str) -> Run:
        """Gather an HCP run. Its `_WM.txt` and `_CSF.txt` are not used: they precede cleaning."""
        image = self.root / name
        movements = hcp.motion_files(image, self.hcp_motion_file)
        segmentation = hcp.segmentation(image)
        tissue = {"white_matter": segmentation, "csf": segmentation} if segmentation else {}
        volume = hcp.cleaned_volume(image) if images.is_cifti(image) else None
        if hcp.is_joined(self.files[name]):
            return Run(
                image, tissue=tissue, volume=volume, joined=True, joined_movements=tuple(movements)
            )
        movement = movements[0] if movements else None
        return Run(image, movement=movement, tissue=tissue, volume=volume)


def find_sources(
    root: Path, paths: Sequence[Path], wanted: Entities, *, surface: bool, notes: Notes
) -> Sources:
    """Choose among `paths` (relative to `root`). `surface` says that the atlas needs CIFTI."""
    posix_paths = [PurePosixPath(path.as_posix()) for path in paths]
    folders: dict[PurePosixPath, list[str]] = {}
    for path in posix_paths:
        folders.setdefault(path.parent, []).append(path.name)
    kind, files = _recognise(root, posix_paths)
    companions = Companions(root, folders, runs=list(files))

    if not bids.values_of(files, "space"):  # then --space chooses nothing, but says where they are
        wanted = {key: value for key, value in wanted.items() if key != "space"}
    files = bids.narrow(files, wanted, notes)
    if "space" not in wanted:
        names_give_space = bool(bids.values_of(files, "space"))
        needed = kind == "preproc" or (kind == "images" and names_give_space)
        files = spaces.one_space(files, needed=needed, surface=surface, notes=notes)
    elif kind in ("preproc", "images") and spaces.NATIVE.fullmatch(wanted["space"]):
        raise InputError(f"{wanted['space']} is no standard space, so no atlas fits it.")

    atlases = bids.values_of(files, "atlas")
    if len(atlases) > 1:
        raise InputError(
            f"{root} holds several atlases: {listing(atlases, 20)}. Choose with --atlas."
        )
    if kind == "HCP":
        files = hcp.without_duplicates(files, wanted)
        motion_file = hcp.commonest_motion_file(root / name for name in files)
        return Sources(root, kind, files, companions, hcp_motion_file=motion_file)
    if kind == "parcels":
        files = parcel_files.one_file_per_run(files, wanted)
    return Sources(root, kind, files, companions)


def _recognise(root: Path, paths: list[PurePosixPath]) -> tuple[Kind, dict[str, Entities]]:
    """Return how the folder's files are named, and the entities of those that could be read."""
    by_kind: dict[Kind, list[PurePosixPath]] = {
        "preproc": [path for path in paths if _FMRIPREP_SCAN.fullmatch(path.name)],
        "HCP": [path for path in paths if hcp.is_cleaned_image(path)],
        "parcels": [path for path in paths if parcel_files.is_parcel_file(path)],
    }
    kinds = [kind for kind in by_kind if by_kind[kind]]
    if not kinds:
        return _recognise_plain(root, paths)
    if len(kinds) > 1:
        examples = (f"{_KINDS_IN_WORDS[kind]} ({by_kind[kind][0]})" for kind in kinds)
        raise InputError(f"{root} holds {' and '.join(examples)}. Name the folder of one.")
    kind = kinds[0]
    if kind != "HCP":
        return kind, _with_entities(by_kind[kind])

    cleaned_images = by_kind["HCP"]
    files = {}
    for path in cleaned_images:
        if entities := hcp.entities(path):
            files[str(path)] = entities
    if files:
        return "HCP", files
    if all(path.name.startswith("rfMRI") for path in cleaned_images):
        return _recognise_plain(root, paths)  # resting scans that another study named its own way
    raise InputError(
        f"{root} holds no cleaned run of one task, only files such as {cleaned_images[0]}, "
        "which may join several. Add the resting runs, such as rfMRI_REST1_AP."
    )


def _recognise_plain(root: Path, paths: list[PurePosixPath]) -> tuple[Kind, dict[str, Entities]]:
    """Sort files of any name into scans and tables of numbers.

    Scans win, since tables beside them are confounds and the like. An unreadable image counts
    among them, so that it is later listed as damaged.
    """
    scans, unreadable, tables = [], [], []
    for path in paths:
        name = path.name.lower()
        if name.endswith(arrays.SUFFIXES):
            if not CONFOUNDS.fullmatch(name) and not name.startswith("rp_"):
                tables.append(path)
        elif name.endswith(".dtseries.nii"):
            scans.append(path)
        elif not name.endswith(_CIFTI_MAP_SUFFIXES):
            try:
                if _has_several_volumes(root / path):
                    scans.append(path)
            except InputError:
                unreadable.append(path)
    if not (scans or tables or unreadable):
        raise InputError(f"{root} holds no 4-D image, time series or matrix: {listing(paths, 3)}.")
    if tables and not scans:
        return "arrays", _with_entities(tables)
    return "images", _with_entities(sorted(scans + unreadable))


def _has_several_volumes(path: Path) -> bool:
    """Whether a NIfTI file is more than one volume. One with five axes is refused later."""
    shape = images.open_nifti(path).shape
    return len(shape) > 4 or (len(shape) == 4 and shape[3] > 1)


def _with_entities(paths: Sequence[PurePosixPath]) -> dict[str, Entities]:
    return {str(path): bids.entities(path) for path in paths}
