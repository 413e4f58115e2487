"""Recognising what a pipeline wrote, choosing the runs to read, and finding what goes with each."""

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
from neurotrait.notes import Notes
from neurotrait.tables.ids import stem_of

SUFFIXES = (*arrays.SUFFIXES, *images.SUFFIXES)
_FMRIPREP = re.compile(
    r"sub-.*(_desc-preproc_bold\.nii(\.gz)?|_bold_(space-\w+_)?preproc\.nii(\.gz)?"
    r"|_space-fsLR_(den-\w+_)?bold\.dtseries\.nii)"
)
_SOURCE_KEYS = ("sub", "ses", "task", "acq", "ce", "rec", "dir", "run")
_CONFOUNDS = re.compile(r".*(confounds|regressors).*\.(tsv|csv)", re.IGNORECASE)
_ROLE = re.compile(r"[a-z_-]*", re.IGNORECASE)
# What SPM's steps put before a name: `a`, `r`, `u`, `w`, `s` or `s6`, and those of its toolboxes.
_SPM_PREFIX = re.compile(r"(?:(?:[sw]\d+|[abcdfmrsuw])_?)+")
# If a scan has several tables of confounds, these are the pipeline's own, newest name first.
_USUAL_TABLES = ("_desc-confounds_timeseries.tsv", "_desc-confounds_regressors.tsv")

Kind = Literal["preproc", "HCP", "parcels", "images", "arrays"]
"""How files are named: scans as by fMRIPrep or as by HCP, parcels as by XCP-D, or in any way."""
_KINDS_IN_WORDS = {"preproc": "preprocessed scans", "HCP": "HCP runs", "parcels": "parcel files"}


@dataclass(frozen=True)
class Run:
    """A scan, and the files beside it that describe it."""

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
        others = (
            self.confounds,
            self.movement,
            self.outliers,
            self.sidecar,
            self.mask,
            self.volume,
        )
        return [self.path, *filter(None, others), *self.tissue.values(), *self.joined_movements]


@dataclass
class Sources:
    root: Path
    kind: Kind
    files: dict[str, Entities]
    folders: dict[PurePosixPath, list[str]]
    """The names in each folder."""
    scans: Sequence[str]
    """Every scan, chosen or not."""
    held: Mapping[str, InMemory] = field(default_factory=dict)
    hcp_motion_file: str = hcp.PARAMETERS
    _scans: dict[tuple[object, ...], list[str]] = field(default_factory=dict)
    _found: dict[object, list[str]] = field(default_factory=dict)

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
        found = provenance.pipelines_of(self.root, people, self.folders)
        known = sorted(filter(None, found))
        if len(known) > 1 and bids.FILE not in wanted:
            raise InputError(
                f"{self.root} holds output of {' and '.join(known)}. Name the folder of one, or "
                f"keep them all with --select {bids.FILE}={bids.ALL}."
            )
        # fMRIPrep writes no parcels: some other program left them in its folder.
        if len(found) == len(known) == 1 and (self.dense or known != ["fMRIPrep"]):
            return known[0]
        return "images" if self.dense else "parcels"

    def run(self, name: str) -> Run:
        if name in self.held:
            return Run(self.held[name])
        if self.kind == "HCP":
            return self._hcp_run(name)
        path = PurePosixPath(name)
        stem, parcels = stem_of(path.name), self.kind == "parcels"
        masks = r".*(desc-brain_mask|_brainmask)\.nii(\.gz)?"
        return Run(
            self.root / path,
            confounds=self._beside(path, r".*_motion\.tsv" if parcels else _CONFOUNDS),
            movement=self._spm_movement(path),
            outliers=self._beside(path, r".*_outliers\.tsv") if parcels else None,
            sidecar=self._existing(path.parent / f"{stem}.json"),
            mask=self._beside(path, masks, "space", "cohort", "res"),
            tissue=self._probability_maps(path, self.files[name]),
        )

    def _beside(
        self, path: PurePosixPath, pattern: str | re.Pattern[str], *keys: str
    ) -> Path | None:
        """Find a scan's file of a kind: by BIDS entities, or else by the longest name."""
        candidates = self._matching(path.parent, pattern)
        if not candidates:
            return None
        if self.kind in ("preproc", "parcels"):
            scan = self.files[str(path)]
            found = [
                other
                for other in candidates
                if other.startswith(f"sub-{scan['sub']}_")
                and _describes(bids.entities(path.with_name(other)), scan, keys)
            ]
            usual = [other for ending in _USUAL_TABLES for other in found if other.endswith(ending)]
            found = usual[:1] or found
        else:
            stem = stem_of(path.name)
            found = [other for other in candidates if self._owner(path.parent, other) == stem]
        return self._only(path, found)

    def _only(self, scan: PurePosixPath, found: Sequence[str]) -> Path | None:
        if len(found) > 1:
            raise InputError(f"{self.root / scan} could go with {listing(found)}. Keep one.")
        return self.root / scan.parent / found[0] if found else None

    def _spm_movement(self, path: PurePosixPath) -> Path | None:
        """SPM names the file after the image that it realigned, and later steps add prefixes."""
        if not self._matching(path.parent, r"rp_.*\.txt"):
            return None
        stem = stem_of(path.name)
        if exact := self._existing(path.parent / f"rp_{stem}.txt"):
            return exact
        names = [
            f"rp_{stem[cut:]}.txt"
            for cut in range(1, len(stem))
            # A cut inside a number would give s11.nii the motion of 1.nii.
            if _SPM_PREFIX.fullmatch(stem[:cut]) and not stem[cut - 1 : cut + 1].isdigit()
        ]
        return self._only(path, [name for name in names if self._existing(path.parent / name)])

    def _matching(self, folder: PurePosixPath, pattern: str | re.Pattern[str]) -> list[str]:
        if (folder, pattern) not in self._found:  # a flat folder can hold thousands of files
            names = self.folders[folder]
            self._found[folder, pattern] = list(filter(re.compile(pattern).fullmatch, names))
        return self._found[folder, pattern]

    def _owner(self, folder: PurePosixPath, name: str) -> str | None:
        """Return the scan whose name shares the most leading words with `name`, if one does."""
        if not self._scans:
            for path in map(PurePosixPath, self.scans):
                words = stem_of(path.name).split("_")
                for count in range(len(words) + 1):
                    self._scans.setdefault((path.parent, *words[:count]), []).append(
                        "_".join(words)
                    )
        words = stem_of(name).split("_")
        for count in range(len(words), -1, -1):
            if stems := self._scans.get((folder, *words[:count])):
                start, rest = "_".join(words[:count]), "_".join(words[count:])
                if not _ROLE.fullmatch(rest):  # the rest names a run or person that is not here
                    return None
                return start if start in stems else stems[0] if len(set(stems)) == 1 else None
        return None

    def _existing(self, path: PurePosixPath) -> Path | None:
        return self.root / path if (self.root / path).exists() else None

    def _hcp_run(self, name: str) -> Run:
        """HCP's own `_WM.txt` and `_CSF.txt` are not used, as they precede its cleaning."""
        image, joined = self.root / name, hcp.is_joined(self.files[name])
        movements = hcp.motion_files(image, self.hcp_motion_file)
        segmentation = hcp.segmentation(image)
        return Run(
            image,
            movement=movements[0] if movements and not joined else None,
            tissue={"white_matter": segmentation, "csf": segmentation} if segmentation else {},
            volume=hcp.cleaned_volume(image) if images.is_cifti(image) else None,
            joined=joined,
            joined_movements=tuple(movements) if joined else (),
        )

    def _probability_maps(self, path: PurePosixPath, scan: Entities) -> dict[str, Path]:
        maps: dict[str, Path] = {}
        for folder in (parent / "anat" for parent in path.parents[1:3]):
            for name in self.folders.get(folder, []):
                found = re.search(r"(?:label|class)-(WM|CSF)_prob(?:seg|tissue)\.nii", name)
                theirs = bids.entities(PurePosixPath(name))
                fits = all(theirs.get(key) == scan.get(key, "") for key in ("sub", "space"))
                if found and fits and theirs.get("cohort") == scan.get("cohort"):
                    column = "csf" if found[1] == "CSF" else "white_matter"
                    maps.setdefault(column, self.root / folder / name)
        return maps


def _describes(companion: Entities, scan: Entities, keys: Sequence[str]) -> bool:
    """Whether two files come from one recording, agree in `keys`, and in no way conflict."""
    # Each kind of file has a `desc` of its own.
    both_have = (companion.keys() & scan.keys()) - {"desc"}
    return all(companion.get(key) == scan.get(key) for key in (*_SOURCE_KEYS, *keys, *both_have))


def find_sources(
    root: Path, paths: Sequence[Path], wanted: Entities, *, surface: bool, notes: Notes
) -> Sources:
    """Choose among `paths` (relative to `root`). `surface` says that the atlas needs CIFTI."""
    names = [PurePosixPath(path.as_posix()) for path in paths]
    folders: dict[PurePosixPath, list[str]] = {}
    for name in names:
        folders.setdefault(name.parent, []).append(name.name)
    kind, files = _recognise(root, names)

    scans = list(files)
    if not bids.values_of(files, "space"):
        wanted = {key: value for key, value in wanted.items() if key != "space"}
    files = bids.narrow(files, wanted, notes)
    if "space" not in wanted:
        needed = kind == "preproc" or (kind == "images" and bool(bids.values_of(files, "space")))
        files = spaces.one_space(files, needed=needed, surface=surface, notes=notes)
    elif kind in ("preproc", "images") and spaces.NATIVE.fullmatch(wanted["space"]):
        raise InputError(f"{wanted['space']} is no standard space, so no atlas fits it.")
    if len(atlases := bids.values_of(files, "atlas")) > 1:
        raise InputError(
            f"{root} holds several atlases: {listing(atlases, 20)}. Choose with --atlas."
        )
    if kind == "parcels":
        files = parcel_files.one_file_per_run(files, wanted)
    elif kind == "HCP":
        files = hcp.without_duplicates(files, wanted)
        motion_file = hcp.commonest_motion_file(root / name for name in files)
        return Sources(root, kind, files, folders, scans, hcp_motion_file=motion_file)
    return Sources(root, kind, files, folders, scans)


def _recognise(root: Path, names: list[PurePosixPath]) -> tuple[Kind, dict[str, Entities]]:
    """Return how the folder's files are named, and the entities of those that could be read."""
    by_kind: dict[Kind, list[PurePosixPath]] = {
        "preproc": [name for name in names if _FMRIPREP.fullmatch(name.name)],
        "HCP": list(filter(hcp.is_cleaned_image, names)),
        "parcels": list(filter(parcel_files.is_parcel_file, names)),
    }
    present = [kind for kind in by_kind if by_kind[kind]]
    if not present:
        return _plain(root, names)
    if len(present) > 1:
        examples = (f"{_KINDS_IN_WORDS[kind]} ({by_kind[kind][0]})" for kind in present)
        raise InputError(f"{root} holds {' and '.join(examples)}. Name the folder of one.")
    kind = present[0]
    if kind != "HCP":
        return kind, {str(name): bids.entities(name) for name in by_kind[kind]}
    files = {str(name): found for name in by_kind[kind] if (found := hcp.entities(name))}
    if not files and all(name.name.startswith("rfMRI") for name in by_kind[kind]):
        return _plain(root, names)  # resting scans that another study named in its own way
    if not files:
        raise InputError(
            f"{root} holds no cleaned run of one task, only files such as {by_kind[kind][0]}, "
            "which may join several. Add the resting runs, such as rfMRI_REST1_AP."
        )
    return kind, files


def _plain(root: Path, names: list[PurePosixPath]) -> tuple[Kind, dict[str, Entities]]:
    """Scans win over tables of numbers, which beside them are confounds and the like."""
    scans, unreadable, tables = [], [], []
    for name in names:
        lower = name.name.lower()
        if lower.endswith(arrays.SUFFIXES):
            tables += [] if _CONFOUNDS.fullmatch(lower) or lower.startswith("rp_") else [name]
        elif lower.endswith(".dtseries.nii"):
            scans.append(name)
        elif not re.search(r"\.[dp](label|scalar)\.nii$", lower):
            try:
                scans += [name] if images.open_nifti(root / name).shape[3:] > (1,) else []
            except InputError:
                unreadable.append(name)
    if not (scans or tables or unreadable):
        raise InputError(f"{root} holds no 4-D image, time series or matrix: {listing(names, 3)}.")
    if tables and not scans:
        return "arrays", {str(name): bids.entities(name) for name in tables}
    return "images", {str(name): bids.entities(name) for name in sorted(scans + unreadable)}
