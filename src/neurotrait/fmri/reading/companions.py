"""Finding the files that go with a run: its confounds, head motion, masks and sidecar."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from neurotrait.cohorts import bids
from neurotrait.cohorts.bids import Entities
from neurotrait.errors import InputError, listing
from neurotrait.tables.ids import stem_of

CONFOUNDS = re.compile(r".*(confounds|regressors).*\.(tsv|csv)", re.IGNORECASE)
XCPD_MOTION = re.compile(r".*_motion\.tsv")
XCPD_OUTLIERS = re.compile(r".*_outliers\.tsv")
BRAIN_MASK = re.compile(r".*(desc-brain_mask|_brainmask)\.nii(\.gz)?")

_SPM_MOTION = re.compile(r"rp_.*\.txt")
# What SPM's steps put before a name: `a`, `r`, `u`, `w`, `s` or `s6`, and those of its toolboxes.
_SPM_PREFIX = re.compile(r"(?:(?:[sw]\d+|[abcdfmrsuw])_?)+")
_TISSUE_MAP = re.compile(r"(?:label|class)-(WM|CSF)_prob(?:seg|tissue)\.nii")
_TISSUES = {"WM": "white_matter", "CSF": "csf"}
# The end of a name that says only what the file is for, such as `desc-confounds`.
_PURPOSE = re.compile(r"[a-z_-]*", re.IGNORECASE)
# The BIDS entities that tell one run from another.
_RUN_KEYS = ("sub", "ses", "task", "acq", "ce", "rec", "dir", "run")
# If a run has several tables of confounds, these are the pipeline's own, newest name first.
_USUAL_TABLES = ("_desc-confounds_timeseries.tsv", "_desc-confounds_regressors.tsv")


class Companions:
    """An index of the input folder, in which to look for the files beside each run.

    `folders` holds the names in each folder, and `runs` the path of every run, chosen or not.
    Both are relative to `root`, as is the `run` that each method takes.
    """

    def __init__(
        self, root: Path, folders: Mapping[PurePosixPath, Sequence[str]], runs: Sequence[str]
    ) -> None:
        self.root = root
        self.folders = folders
        self._runs = runs
        # A flat folder can hold thousands of files, so each is searched once for each pattern.
        self._matches: dict[tuple[PurePosixPath, re.Pattern[str]], list[str]] = {}

    def by_entities(
        self,
        run: PurePosixPath,
        run_entities: Entities,
        pattern: re.Pattern[str],
        also_same: Sequence[str] = (),
    ) -> Path | None:
        """Find the run's file that matches `pattern`, by the BIDS entities in their names.

        `also_same` lists further entities in which the two must agree.
        """
        fitting = [
            name
            for name in self._matching(run.parent, pattern)
            if name.startswith(f"sub-{run_entities['sub']}_")
            and _describes(bids.entities(run.with_name(name)), run_entities, also_same)
        ]
        for ending in _USUAL_TABLES:
            for name in fitting:
                if name.endswith(ending):
                    return self.root / run.with_name(name)
        return self._only_one(run, fitting)

    def by_name(self, run: PurePosixPath, pattern: re.Pattern[str]) -> Path | None:
        """Find the run's file that matches `pattern`, by the words with which their names start."""
        stem = stem_of(run.name)
        fitting = [
            name
            for name in self._matching(run.parent, pattern)
            if self._run_described_by(run.parent, name) == stem
        ]
        return self._only_one(run, fitting)

    def sidecar(self, run: PurePosixPath) -> Path | None:
        """Find the JSON file of the same name."""
        return self._if_exists(run.parent / f"{stem_of(run.name)}.json")

    def spm_motion(self, run: PurePosixPath) -> Path | None:
        """Find SPM's `rp_*.txt`.

        SPM names it after the image that it realigned, and later steps put prefixes on the image.
        """
        if not self._matching(run.parent, _SPM_MOTION):
            return None
        stem = stem_of(run.name)
        if exact := self._if_exists(run.parent / f"rp_{stem}.txt"):
            return exact
        fitting = []
        for cut in range(1, len(stem)):
            prefix, rest = stem[:cut], stem[cut:]
            # A cut inside a number would give s11.nii the motion of 1.nii.
            splits_a_number = prefix[-1].isdigit() and rest[0].isdigit()
            if splits_a_number or not _SPM_PREFIX.fullmatch(prefix):
                continue
            name = f"rp_{rest}.txt"
            if self._if_exists(run.parent / name):
                fitting.append(name)
        return self._only_one(run, fitting)

    def tissue_maps(self, run: PurePosixPath, run_entities: Entities) -> dict[str, Path]:
        """Find fMRIPrep's probability maps of `white_matter` and `csf` in the run's space."""
        maps: dict[str, Path] = {}
        # `anat` lies beside the run's folder, or one level up if sessions share it.
        for parent in run.parents[1:3]:
            folder = parent / "anat"
            for name in self.folders.get(folder, []):
                match = _TISSUE_MAP.search(name)
                if match and _same_person_and_space(name, run_entities):
                    maps.setdefault(_TISSUES[match[1]], self.root / folder / name)
        return maps

    def _matching(self, folder: PurePosixPath, pattern: re.Pattern[str]) -> list[str]:
        if (folder, pattern) not in self._matches:
            names = self.folders[folder]
            self._matches[folder, pattern] = [name for name in names if pattern.fullmatch(name)]
        return self._matches[folder, pattern]

    def _if_exists(self, path: PurePosixPath) -> Path | None:
        return self.root / path if (self.root / path).exists() else None

    def _only_one(self, run: PurePosixPath, names: Sequence[str]) -> Path | None:
        if len(names) > 1:
            raise InputError(f"{self.root / run} could go with {listing(names)}. Keep one.")
        return self.root / run.parent / names[0] if names else None

    @cached_property
    def _stems_by_start(self) -> dict[tuple[PurePosixPath, tuple[str, ...]], list[str]]:
        """For each folder and each start of a name, in words, the runs that start so."""
        index: dict[tuple[PurePosixPath, tuple[str, ...]], list[str]] = {}
        for run in map(PurePosixPath, self._runs):
            stem = stem_of(run.name)
            words = tuple(stem.split("_"))
            for count in range(len(words) + 1):
                index.setdefault((run.parent, words[:count]), []).append(stem)
        return index

    def _run_described_by(self, folder: PurePosixPath, name: str) -> str | None:
        """Return the stem of the one run that shares the most leading words with `name`."""
        words = tuple(stem_of(name).split("_"))
        for count in reversed(range(len(words) + 1)):
            stems = self._stems_by_start.get((folder, words[:count]))
            if not stems:
                continue
            start, rest = "_".join(words[:count]), "_".join(words[count:])
            if not _PURPOSE.fullmatch(rest):  # the rest names a run or person that is not here
                return None
            if start in stems:
                return start
            return stems[0] if len(set(stems)) == 1 else None
        return None


def _describes(companion: Entities, run: Entities, also_same: Sequence[str]) -> bool:
    """Whether two files come from one run, agree in `also_same`, and in no way conflict."""
    # Each kind of file has a `desc` of its own.
    both_have = (companion.keys() & run.keys()) - {"desc"}
    return all(companion.get(key) == run.get(key) for key in (*_RUN_KEYS, *also_same, *both_have))


def _same_person_and_space(map_name: str, run: Entities) -> bool:
    """Whether a tissue map fits a run. Both names must give the person and the space."""
    tissue_map = bids.entities(PurePosixPath(map_name))
    for key in ("sub", "space"):
        if key not in run or tissue_map.get(key) != run[key]:
            return False
    return tissue_map.get("cohort") == run.get("cohort")  # a template's age group
